//! Boilerplate that many types share.

/// Implements `Debug` as a struct, as a struct with hidden fields, as a tuple, or as an expression's `Display`.
macro_rules! impl_debug {
    ([$($generics:tt)*] $name:ident $(<$($argument:tt),*>)?, |$this:pat_param| $shape:tt) => {
        impl<$($generics)*> core::fmt::Debug for $name $(<$($argument),*>)? {
            fn fmt(&self, f: &mut core::fmt::Formatter<'_>) -> core::fmt::Result {
                let $this = self;
                impl_debug!(@write f, stringify!($name), $shape)
            }
        }
    };
    (@write $f:ident, $name:expr, { $($field:ident: $value:expr),* }) => {
        $f.debug_struct($name)$(.field(stringify!($field), &$value))*.finish()
    };
    (@write $f:ident, $name:expr, { $($field:ident: $value:expr,)* .. }) => {
        $f.debug_struct($name)$(.field(stringify!($field), &$value))*.finish_non_exhaustive()
    };
    (@write $f:ident, $name:expr, [$value:expr]) => { core::fmt::Display::fmt(&$value, $f) };
    (@write $f:ident, $name:expr, ($($value:expr),*)) => {
        $f.debug_tuple($name)$(.field(&$value))*.finish()
    };
}

/// Calls that macro with the type parameters of each tuple, up to a length of 12.
macro_rules! for_each_tuple {
    ($macro:ident) => { for_each_tuple!($macro: A B C D E F G H I J K L); };
    ($macro:ident: $($first:ident $($rest:ident)*)?) => {
        #[allow(non_snake_case, unused, clippy::unused_unit, reason = "any length")]
        const _: () = { $macro!($($first $($rest)*)?); };
        $(for_each_tuple!($macro: $($rest)*);)?
    };
}
