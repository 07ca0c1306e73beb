//! The kernels as ordinary tasks, on the values of any destination.

use crate::factorise::{Kernels, Layout};
use crate::kernels::{self, Stored};
use epochal::anywhere::*;
use faer::Par;
use std::marker::PhantomData;
use std::sync::Arc;

/// For tiles that are stored as an `S`.
pub struct OnHost<S> {
    layout: Layout,
    on_column: Arc<dyn Fn(usize) + Send + Sync>,
    stored: PhantomData<S>,
}

impl<S> OnHost<S> {
    /// `on_column` is called as each column of tiles is reached.
    pub fn new(layout: Layout, on_column: impl Fn(usize) + Send + Sync + 'static) -> Self {
        Self { layout, on_column: Arc::new(on_column), stored: PhantomData }
    }
}

impl<S: Stored + 'static, T: Value<S, D>, D: Destination> Kernels<T, D> for OnHost<S> {
    fn factor(&mut self, to: &impl Submit<'static, D>, k: usize, akk: &mut T) {
        let (layout, on_column) = (self.layout, self.on_column.clone());
        to.labelled("factor").try_task(akk.write(), move |akk| {
            on_column(k);
            kernels::factor(akk.view_mut(layout.rows(k)), Par::Seq).map_err(|pivot| {
                format!(
                    "the matrix is not positive definite: pivot {} is not positive",
                    k * layout.tile + pivot
                )
                .into()
            })
        });
    }

    fn solve(&self, to: &impl Submit<'static, D>, shape: [usize; 2], akk: &T, aik: &mut T) {
        to.labelled("solve")
            .task((akk.read(), aik.write()), move |(akk, aik)| kernels::solve(shape, akk, aik));
    }

    fn update_diagonal(
        &self,
        to: &impl Submit<'static, D>,
        shape: [usize; 2],
        aik: &T,
        aii: &mut T,
    ) {
        let tiles = (aik.read(), aii.write());
        to.labelled("update diagonal")
            .task(tiles, move |(aik, aii)| kernels::update_diagonal(shape, aik, aii));
    }

    fn update(
        &self,
        to: &impl Submit<'static, D>,
        shape: [usize; 2],
        aik: &T,
        ajk: &T,
        aij: &mut T,
    ) {
        let tiles = (aik.read(), ajk.read(), aij.write());
        to.labelled("update")
            .task(tiles, move |(aik, ajk, aij)| kernels::update(shape, aik, ajk, aij));
    }
}
