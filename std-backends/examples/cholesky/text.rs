//! A file's text, whether it is plain or packed with gzip.

use flate2::read::MultiGzDecoder;
use std::fs;
use std::io::{ErrorKind, Read};
use std::path::Path;

const GZIP_MAGIC: [u8; 2] = [0x1f, 0x8b];
/// A small file can unpack to a thousand times its size.
const MOST_UNPACKED_MIB: u64 = 1024;

/// It goes by the content, since a download can have either name.
pub fn read(path: &Path) -> Result<String, String> {
    let mut bytes = fs::read(path).map_err(|error| error.to_string())?;
    if bytes.starts_with(&GZIP_MAGIC) {
        bytes = unpack(&bytes, MOST_UNPACKED_MIB)?;
    }
    Ok(String::from_utf8_lossy(&bytes).into_owned())
}

pub fn unpack(packed: &[u8], most_mib: u64) -> Result<Vec<u8>, String> {
    let (mut bytes, most) = (Vec::new(), most_mib << 20);
    match MultiGzDecoder::new(packed).take(most + 1).read_to_end(&mut bytes) {
        Ok(length) if length as u64 <= most => Ok(bytes),
        Ok(_) => Err(format!("it unpacks to more than {most_mib} MiB; unpack it first")),
        Err(error) if error.kind() == ErrorKind::UnexpectedEof => {
            Err("the gzip data is cut short".into())
        }
        Err(error) => Err(format!("the gzip data is damaged: {error}")),
    }
}

/// The number of the first line that is not text. A comment may be in any encoding.
pub fn first_binary_line(text: &str) -> Option<usize> {
    let is_binary =
        |it: char| it == char::REPLACEMENT_CHARACTER || it.is_control() && !it.is_whitespace();
    let mut lines = (1..).zip(text.lines());
    let found =
        lines.find(|(n, line)| (*n == 1 || !line.starts_with('%')) && line.contains(is_binary));
    found.map(|(number, _)| number)
}
