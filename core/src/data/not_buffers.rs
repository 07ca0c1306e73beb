//! Impls that never apply. Without them, the compiler blames the closure when a task declares a value in
//! place of its buffer.
#![forbid(unsafe_code)]

use super::Async;
use crate::access::{Declare, Granted, Lend};
use crate::raw::Home;

pub trait Never: Send + Sync {}

macro_rules! not_a_buffer {
    ($($value:ty),*) => {$(
        #[diagnostic::do_not_recommend]
        impl<T: Never> Declare for $value {
            type Inputs = ();

            fn into_inputs(self, _: &mut Home) {}
        }

        #[diagnostic::do_not_recommend]
        impl<T: Never> Lend<'_> for $value {
            type View = ();

            fn lend(_: &(), _: Granted) {}
        }
    )*};
}
not_a_buffer!(Async<T>, &Async<T>, &mut Async<T>);
