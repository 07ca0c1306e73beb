//! Values to bytes, and back.
#![forbid(unsafe_code)]

use crate::Site;
use epochal::{Error, ErrorKind};
use mpi::Rank;
use serde::{Serialize, de::DeserializeOwned};
use std::panic::{self, AssertUnwindSafe};

/// A type whose values can travel between ranks. Every type with these bounds has it.
///
/// The bytes do not describe themselves, so serde's `untagged`, `flatten` and `skip_serializing_if`
/// do not work, and the text of a custom serde error is lost. A reader on another rank sees only what
/// was serialised, and what it changes through a lock stays there.
#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot travel between ranks",
    note = "derive `serde::Serialize` and `serde::Deserialize` for it",
    note = "it must also be `Send + Sync`, and borrow nothing"
)]
pub trait Portable: Serialize + DeserializeOwned + Send + Sync + 'static {}

#[diagnostic::do_not_recommend]
impl<T: Serialize + DeserializeOwned + Send + Sync + 'static> Portable for T {}

/// What two ranks compare to see that they mean the same type.
pub(crate) fn name_of<T>() -> &'static str {
    std::any::type_name::<T>()
}

/// It catches a panic, so that the receiver gets its text.
pub(crate) fn encode<T: Portable>(value: &T, site: Site) -> Result<Vec<u8>, Error> {
    let (kind, why) = match panic::catch_unwind(AssertUnwindSafe(|| postcard::to_stdvec(value))) {
        Ok(Ok(bytes)) => return Ok(bytes),
        Ok(Err(error)) => (ErrorKind::Failed, error.to_string()),
        Err(payload) => {
            let text = payload.downcast_ref::<String>().map(String::as_str);
            let text = text.or(payload.downcast_ref::<&str>().copied());
            (ErrorKind::Panicked, text.unwrap_or("a panic with no text").into())
        }
    };
    Err(Error::new(kind, site, format!("a `{}` could not be serialised: {why}", name_of::<T>())))
}

pub(crate) fn decode<T: Portable>(
    sent: &str,
    bytes: &[u8],
    from: Rank,
    site: Site,
) -> Result<T, Error> {
    let expected = name_of::<T>();
    let why = match (sent == expected).then(|| postcard::take_from_bytes(bytes)) {
        Some(Ok((value, []))) => return Ok(value),
        Some(Ok(_)) => "deserialising it left bytes over".into(),
        Some(Err(error)) => format!("it could not be deserialised: {error}"),
        None => format!("this receive is for a `{expected}`"),
    };
    Err(Error::new(ErrorKind::Failed, site, format!("rank {from} sent a `{sent}`, but {why}")))
}
