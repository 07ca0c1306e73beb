//! The tile kernels in cuBLAS and cuSOLVER. `factorise.rs` says what they do.

use epochal::BoxError;
use epochal_cuda::cudarc::cublas::sys::cublasOperation_t::{CUBLAS_OP_N, CUBLAS_OP_T};
use epochal_cuda::cudarc::cublas::{Gemm, GemmConfig, sys as blas};
use epochal_cuda::cudarc::cusolver::sys as solver;
use epochal_cuda::cudarc::driver::DevicePtrMut;
use epochal_cuda::{DeviceView, DeviceViewMut, Stream};

type Tile<'a> = DeviceView<'a, f64>;
type TileMut<'a> = DeviceViewMut<'a, f64>;
type Outcome = Result<(), BoxError>;

const LOWER: blas::cublasFillMode_t = blas::cublasFillMode_t::CUBLAS_FILL_MODE_LOWER;

/// `bad` gets the number of the first pivot that is not positive, or else 0.
pub fn factor(on: &Stream, n: i32, mut akk: TileMut, mut bad: DeviceViewMut<i32>) -> Outcome {
    assert!(akk.len() == (n * n) as usize && bad.len() == 1);
    let (handle, a, mut len) = (on.solver()?.cu(), akk.as_mut_ptr(), 0);
    let lower = solver::cublasFillMode_t::CUBLAS_FILL_MODE_LOWER;
    // SAFETY: the sizes are checked, and the workspace is freed in the stream's order.
    unsafe {
        solver::cusolverDnDpotrf_bufferSize(handle, lower, n, a, n, &raw mut len).result()?;
        let mut workspace = on.alloc::<f64>(len.max(1) as usize)?;
        let (work, _in_use) = workspace.device_ptr_mut(on);
        solver::cusolverDnDpotrf(handle, lower, n, a, n, work as _, len, bad.as_mut_ptr())
            .result()?;
    }
    Ok(())
}

pub fn solve(on: &Stream, [m, n]: [i32; 2], akk: Tile, mut aik: TileMut) -> Outcome {
    assert!(akk.len() == (n * n) as usize && aik.len() == (m * n) as usize);
    let (handle, l, x) = (*on.blas()?.handle(), akk.as_ptr(), aik.as_mut_ptr());
    let right = blas::cublasSideMode_t::CUBLAS_SIDE_RIGHT;
    let general = blas::cublasDiagType_t::CUBLAS_DIAG_NON_UNIT;
    // SAFETY: the sizes are checked.
    let status = unsafe {
        blas::cublasDtrsm_v2(handle, right, LOWER, CUBLAS_OP_T, general, m, n, &1.0, l, n, x, m)
    };
    Ok(status.result()?)
}

pub fn update_diagonal(on: &Stream, [m, n]: [i32; 2], aik: Tile, mut aii: TileMut) -> Outcome {
    assert!(aik.len() == (m * n) as usize && aii.len() == (m * m) as usize);
    let (handle, a, c) = (*on.blas()?.handle(), aik.as_ptr(), aii.as_mut_ptr());
    // SAFETY: the sizes are checked.
    let status =
        unsafe { blas::cublasDsyrk_v2(handle, LOWER, CUBLAS_OP_N, m, n, &-1.0, a, m, &1.0, c, m) };
    Ok(status.result()?)
}

pub fn update(on: &Stream, [m, n]: [i32; 2], aik: Tile, ajk: Tile, mut aij: TileMut) -> Outcome {
    assert!(ajk.len() == (n * n) as usize && [aik.len(), aij.len()] == [(m * n) as usize; 2]);
    let (transa, transb, alpha, beta) = (CUBLAS_OP_N, CUBLAS_OP_T, -1.0, 1.0);
    let shape = GemmConfig { transa, transb, m, n, k: n, alpha, lda: m, ldb: n, beta, ldc: m };
    // SAFETY: the sizes are checked.
    Ok(unsafe { on.blas()?.gemm(shape, &aik, &ajk, &mut aij) }?)
}
