//! Impls that never apply. Without them, the compiler blames the closure when a task declares a value in
//! place of its buffer.

use super::declared::{Declare, Lend, Site};
use super::input::Input;
use crate::{Async, Error};
use core::convert::Infallible;

pub trait Never: Send + Sync {}

macro_rules! not_a_buffer {
    ($($value:ty),*) => {$(
        #[diagnostic::do_not_recommend]
        impl<T: Never> Declare for $value {
            type Inputs = Infallible;

            fn home(&self) -> Option<usize> {
                None
            }

            fn into_inputs(self) -> Infallible {
                unreachable!("no type is `Never`")
            }

            fn each<'a>(_: &'a Infallible, _: &mut impl FnMut(Input<'a>)) {}

            unsafe fn check(inputs: &Infallible, _: Site) -> Result<(), Error> {
                match *inputs {}
            }
        }

        #[diagnostic::do_not_recommend]
        impl<T: Never> Lend<'_> for $value {
            type View = ();

            unsafe fn lend(_: &Infallible) {}
        }
    )*};
}
not_a_buffer!(Async<T>, &Async<T>, &mut Async<T>);
