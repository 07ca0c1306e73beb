//! Values to bytes, and back.
#![forbid(unsafe_code)]

use crate::Site;
use crate::transport::Block;
use epochal::{Error, ErrorKind};
use mpi::Rank;
use serde::{Serialize, de::DeserializeOwned};
use std::any::{Any, type_name};
use std::borrow::Cow;
use std::panic::{self, AssertUnwindSafe};

/// A type whose values can travel between ranks. Every type with these bounds has it.
///
/// A `Vec` or boxed slice of integers or floats travels as it lies in memory. Any other type is serialised. Those
/// bytes do not describe themselves, so serde's `untagged`, `flatten` and `skip_serializing_if`
/// do not work, and the text of a custom serde error is lost. A reader on another rank sees only what
/// was serialised, and what it changes through a lock stays there, or in the copies that it passes on of a [sized](crate::Cluster::sized) value.
#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot travel between ranks",
    note = "derive `serde::Serialize` and `serde::Deserialize` for it",
    note = "it must also be `Send + Sync`, and borrow nothing"
)]
pub trait Portable: Serialize + DeserializeOwned + Send + Sync + 'static {}

#[diagnostic::do_not_recommend]
impl<T: Serialize + DeserializeOwned + Send + Sync + 'static> Portable for T {}

/// How a `T` travels if it needs no encoding.
struct Plain<T> {
    alignment: usize,
    bytes: fn(&T) -> &[u8],
    from_block: fn(Block) -> Option<T>,
}

fn plain<T: 'static>() -> Option<&'static Plain<T>> {
    macro_rules! table {
        (@ $type:ty, $item:ty) => {
            &Plain::<$type> {
                alignment: align_of::<$item>(),
                bytes: |items| bytemuck::cast_slice(items),
                from_block: |block| block.into_items::<$item>().map(Into::into),
            }
        };
        ($($item:ident)*) => { &[$(table!(@ Vec<$item>, $item), table!(@ Box<[$item]>, $item)),*] };
    }
    const ALL: &[&dyn Any] = table!(f64 f32 u8 usize u64 u32 u16 u128 isize i64 i32 i16 i8 i128);
    // Most other types need no search.
    let may_be = [size_of::<Vec<u8>>(), size_of::<Box<[u8]>>()].contains(&size_of::<T>());
    ALL.iter().take_while(|_| may_be).find_map(|plain| plain.downcast_ref())
}

/// That of the block which `decode` needs.
pub(crate) fn alignment<T: Portable>() -> usize {
    plain::<T>().map_or(1, |plain| plain.alignment)
}

/// `None` if it must be serialised.
pub(crate) fn plain_bytes<T: Portable>(value: &T) -> Option<&[u8]> {
    plain().map(|plain| (plain.bytes)(value))
}

/// It catches a panic, so that the receiver gets its text.
pub(crate) fn encode<T: Portable>(value: &T, site: Site) -> Result<Cow<'_, [u8]>, Error> {
    if let Some(bytes) = plain_bytes(value) {
        return Ok(bytes.into());
    }
    let (kind, why) = match panic::catch_unwind(AssertUnwindSafe(|| postcard::to_stdvec(value))) {
        Ok(Ok(bytes)) => return Ok(bytes.into()),
        Ok(Err(error)) => (ErrorKind::Failed, error.to_string()),
        Err(payload) => {
            let text = payload.downcast_ref::<String>().map(String::as_str);
            let text = text.or(payload.downcast_ref::<&str>().copied());
            (ErrorKind::Panicked, text.unwrap_or("a panic with no text").into())
        }
    };
    Err(Error::new(kind, site, format!("a `{}` could not be serialised: {why}", type_name::<T>())))
}

pub(crate) fn decode<T: Portable>(block: Block, from: Rank, site: Site) -> Result<T, Error> {
    let decoded = match plain() {
        Some(plain) => (plain.from_block)(block).ok_or("it has no whole number of items".into()),
        None => match postcard::take_from_bytes(&block) {
            Ok((value, [])) => Ok(value),
            Ok(_) => Err("deserialising it left bytes over".into()),
            Err(error) => Err(format!("it could not be deserialised: {error}")),
        },
    };
    decoded.map_err(|why| {
        Error::new(
            ErrorKind::Failed,
            site,
            format!("rank {from} sent a `{}`, but {why}", type_name::<T>()),
        )
    })
}
