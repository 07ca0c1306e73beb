//! The kernels as tasks that can run on the host or on a device, on the arrays of any destination.

use crate::factorise::{Kernels, Layout};
use crate::kernels::{self, Stored};
use crate::on_device;
use epochal::anywhere::*;
use epochal::backend::Destination;
use epochal_cuda::{DeviceArray, Place, SubmitHybrid};
use faer::Par;

/// Where the tiles on the diagonal may be factorised, and where the rest of the work may run.
#[derive(Clone, Copy)]
pub struct Places {
    pub panels: Place,
    pub updates: Place,
}

pub struct Hybrid<'a, P> {
    pub layout: Layout,
    pub places: Places,
    /// For each tile on the diagonal, the number of its first pivot that is not positive, or else 0.
    pub bad_pivots: &'a mut [P],
}

fn narrow(shape: [usize; 2]) -> [i32; 2] {
    shape.map(|side| side.try_into().expect("a tile's side has a limit"))
}

impl<T: DeviceArray<f64, D>, P: DeviceArray<i32, D>, D: Destination> Kernels<T, D>
    for Hybrid<'_, P>
{
    fn factor(&mut self, to: &impl Submit<'static, D>, k: usize, akk: &mut T) {
        let n = self.layout.rows(k);
        to.hybrid_task(
            self.places.panels,
            "factor",
            (akk.write(), self.bad_pivots[k].overwrite()),
            move |(akk, bad)| {
                bad[0] = kernels::factor(akk.view_mut(n), Par::Seq).err().unwrap_or(0) as i32;
                Ok(())
            },
            move |on, (akk, bad)| on_device::factor(on, n as i32, akk, bad),
        );
    }

    fn solve(&self, to: &impl Submit<'static, D>, shape: [usize; 2], akk: &T, aik: &mut T) {
        to.hybrid_task(
            self.places.updates,
            "solve",
            (akk.read(), aik.write()),
            move |(akk, aik)| {
                kernels::solve(shape, akk, aik);
                Ok(())
            },
            move |on, (akk, aik)| on_device::solve(on, narrow(shape), akk, aik),
        );
    }

    fn update_diagonal(
        &self,
        to: &impl Submit<'static, D>,
        shape: [usize; 2],
        aik: &T,
        aii: &mut T,
    ) {
        to.hybrid_task(
            self.places.updates,
            "update diagonal",
            (aik.read(), aii.write()),
            move |(aik, aii)| {
                kernels::update_diagonal(shape, aik, aii);
                Ok(())
            },
            move |on, (aik, aii)| on_device::update_diagonal(on, narrow(shape), aik, aii),
        );
    }

    fn update(
        &self,
        to: &impl Submit<'static, D>,
        shape: [usize; 2],
        aik: &T,
        ajk: &T,
        aij: &mut T,
    ) {
        to.hybrid_task(
            self.places.updates,
            "update",
            (aik.read(), ajk.read(), aij.write()),
            move |(aik, ajk, aij)| {
                kernels::update(shape, aik, ajk, aij);
                Ok(())
            },
            move |on, (aik, ajk, aij)| on_device::update(on, narrow(shape), aik, ajk, aij),
        );
    }
}
