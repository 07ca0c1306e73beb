//! The cuBLAS and cuSOLVER calls of a Cholesky factorisation, in the forms that it makes them.

use crate::calls::{Out, Status, reject};
use crate::devices::Device;
use crate::streams::{Handle, Operation};

const LOWER: u32 = 0;
const RIGHT: u32 = 1;
const NON_UNIT: u32 = 0;
const PLAIN: u32 = 0;
const TRANSPOSED: u32 = 1;
const WORKSPACE: i32 = 16;
/// The libraries have codes of their own. This one is an error in both.
const FAILED: u32 = 7;

struct Library(&'static Device, Option<Handle>);

impl Library {
    fn create(handle: Out<Box<Self>>) -> Status {
        handle.write(Box::new(Self(Device::current().or(Err(FAILED))?, None)));
        Ok(())
    }

    fn enqueue(&self, is_known: bool, work: impl FnOnce(&Operation) + Send + 'static) -> Status {
        self.0.check_current().or(Err(FAILED))?;
        let Some(stream) = self.1.filter(|_| is_known) else {
            reject(format_args!("a library call with no stream, or in a form that it lacks"))
        };
        let work = |operation: &Operation| {
            work(operation);
            Ok(())
        };
        stream.enqueue(work).map(drop).or(Err(FAILED))
    }
}

/// A matrix in column-major order: its address and leading dimension.
#[derive(Clone, Copy)]
struct Matrix(usize, i32);

impl Matrix {
    fn at(self, row: i32, column: i32) -> usize {
        (row + column * self.1) as usize
    }

    fn len(self, rows: i32, columns: i32) -> usize {
        if self.1 < rows {
            reject(format_args!("a leading dimension of {} for {rows} rows", self.1));
        }
        self.at(rows, columns - 1)
    }
}

/// `c ← alpha · a · bᵀ + beta · c`, where `first_row` of a column allows.
fn multiply(
    it: &Operation,
    [m, n, k]: [i32; 3],
    [alpha, beta]: [f64; 2],
    [a, b, c]: [Matrix; 3],
    first_row: fn(i32) -> i32,
) {
    let (x, y) = (it.read::<f64>(a.0, a.len(m, k)), it.read::<f64>(b.0, b.len(n, k)));
    let z = it.write::<f64>(c.0, c.len(m, n));
    for (i, j) in (0..n).flat_map(|j| (first_row(j)..m).map(move |i| (i, j))) {
        let sum: f64 = (0..k).map(|l| x[a.at(i, l)] * y[b.at(j, l)]).sum();
        z[c.at(i, j)] = alpha * sum + beta * z[c.at(i, j)];
    }
}

export! {
    fn cublasCreate_v2(handle: Out<Box<Library>>) {
        Library::create(handle)?
    }

    fn cusolverDnCreate(handle: Out<Box<Library>>) {
        Library::create(handle)?
    }

    fn cublasSetStream_v2(handle: &mut Library, stream: Handle) {
        handle.1 = Some(stream)
    }

    fn cusolverDnSetStream(handle: &mut Library, stream: Handle) {
        handle.1 = Some(stream)
    }

    fn cublasDgemm_v2(
        handle: &Library, form_a: u32, form_b: u32, m: i32, n: i32, k: i32,
        alpha: &f64, a: usize, lda: i32, b: usize, ldb: i32, beta: &f64, c: usize, ldc: i32,
    ) {
        let (factors, all) = ([*alpha, *beta], [Matrix(a, lda), Matrix(b, ldb), Matrix(c, ldc)]);
        let is_known = (form_a, form_b) == (PLAIN, TRANSPOSED);
        handle.enqueue(is_known, move |it| multiply(it, [m, n, k], factors, all, |_| 0))?
    }

    fn cublasDsyrk_v2(
        handle: &Library, half: u32, form: u32, n: i32, k: i32,
        alpha: &f64, a: usize, lda: i32, beta: &f64, c: usize, ldc: i32,
    ) {
        let (factors, all) = ([*alpha, *beta], [Matrix(a, lda), Matrix(a, lda), Matrix(c, ldc)]);
        let is_known = (half, form) == (LOWER, PLAIN);
        handle.enqueue(is_known, move |it| multiply(it, [n, n, k], factors, all, |j| j))?
    }

    fn cublasDtrsm_v2(
        handle: &Library, side: u32, half: u32, form: u32, diagonal: u32, m: i32, n: i32,
        alpha: &f64, a: usize, lda: i32, b: usize, ldb: i32,
    ) {
        let (alpha, a, b) = (*alpha, Matrix(a, lda), Matrix(b, ldb));
        let is_known = (side, half, form, diagonal) == (RIGHT, LOWER, TRANSPOSED, NON_UNIT);
        handle.enqueue(is_known, move |it| {
            let (l, x) = (it.read::<f64>(a.0, a.len(n, n)), it.write::<f64>(b.0, b.len(m, n)));
            for (i, j) in (0..n).flat_map(|j| (0..m).map(move |i| (i, j))) {
                let solved: f64 = (0..j).map(|k| x[b.at(i, k)] * l[a.at(j, k)]).sum();
                x[b.at(i, j)] = (alpha * x[b.at(i, j)] - solved) / l[a.at(j, j)];
            }
        })?
    }

    fn cusolverDnDpotrf_bufferSize(
        handle: &Library, _half: u32, _n: i32, _a: usize, _lda: i32, len: Out<i32>,
    ) {
        handle.enqueue(true, |_| ())?;
        len.write(WORKSPACE)
    }

    fn cusolverDnDpotrf(
        handle: &Library, half: u32, n: i32, a: usize, lda: i32, work: usize, len: i32, info: usize,
    ) {
        let a = Matrix(a, lda);
        handle.enqueue(half == LOWER && len >= WORKSPACE, move |it| {
            it.write::<f64>(work, len as usize).fill(f64::NAN);
            let (l, info) = (it.write::<f64>(a.0, a.len(n, n)), &mut it.write::<i32>(info, 1)[0]);
            *info = 0;
            for (i, j) in (0..n).flat_map(|j| (j..n).map(move |i| (i, j))) {
                let rest = l[a.at(i, j)] - (0..j).map(|k| l[a.at(i, k)] * l[a.at(j, k)]).sum::<f64>();
                l[a.at(i, j)] = match i == j {
                    true if rest > 0.0 => rest.sqrt(),
                    true => return *info = j + 1,
                    false => rest / l[a.at(j, j)],
                };
            }
        })?
    }
}
