//! Keeps large futures and closures off the stack, where unoptimised code copies them at every call.

/// Evaluates `$call` with `$value`, whose type is `$type`, or with `$boxed` of it if that is large.
#[doc(hidden)]
#[macro_export]
macro_rules! boxed_if_large {
    ($value:ident: $type:ty, $boxed:path, $call:expr) => {
        if const { size_of::<$type>() > 16 << 10 } {
            let $value = $boxed($value);
            $call
        } else {
            $call
        }
    };
}
