//! Arrays in NumPy's `.npy` and `.npz` files, in safetensors files, and in Hugging Face's folders.
//!
//! NumPy's files of any version are read, in C or Fortran order, of either byte order, compressed or not. NumPy has no
//! name for `bf16`, the float8 kinds and the types under a byte, so its files hold those as raw bytes and the program
//! gives the type.
//!
//! ```
//! use xlava::{Literal, arrays};
//!
//! let folder = tempfile::tempdir()?;
//! let (path, vector) = (folder.path().join("inputs.npz"), Literal::from_slice([2], &[1.5f32, 2.5])?);
//! arrays::write_npz(&path, [&vector])?;
//! assert_eq!(arrays::read(&path)?[0].to_literal(vector.shape())?, vector);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod checkpoint;
mod header;
mod mapped;
mod matching;
mod npy;
mod npz;
mod random;
mod safetensors;
mod stored;
mod whole;

use std::fs::File;
use std::io::{self, BufRead, BufReader, Cursor, Read};
use std::path::Path;

use xlava_shape::Literal;

pub use matching::{Input, assign};
pub use random::random;
pub use stored::StoredArray;
// For the `xlava` command, and no part of the API.
#[doc(hidden)]
pub use whole::write_whole;

use crate::Error;

/// What a clone of a model's repository holds in place of each large file, where Git LFS is not installed.
const GIT_LFS_POINTER: &[u8] = b"version https://git-lfs";

/// The arrays of an `.npy`, `.npz` or safetensors file, which are told apart by their content.
///
/// A checkpoint in shards is read by its index, such as `model.safetensors.index.json`. A folder stands for the index or
/// the one safetensors file in it.
///
/// Those named `arr_0`, `arr_1`, … or `0`, `1`, … come first, by number. The others follow in the order in which they
/// were saved or, from safetensors, by name.
///
/// A safetensors file is mapped into memory whenever one of its arrays is used, and must not be changed meanwhile.
pub fn read(path: impl AsRef<Path>) -> Result<Vec<StoredArray>, Error> {
    let mut path = path.as_ref().to_path_buf();
    if path.is_dir() {
        path = checkpoint::file_in(&path).map_err(|error| Error::read(&path, error))?;
    }
    let mut arrays = if checkpoint::is_index(&path) { checkpoint::read_shards(&path)? } else { read_file(&path)? };
    arrays.sort_by_key(|array| number(array).unwrap_or(u64::MAX));
    Ok(arrays)
}

fn read_file(path: &Path) -> Result<Vec<StoredArray>, Error> {
    let read = || {
        let mut file = BufReader::new(File::open(path)?);
        if file.fill_buf()?.starts_with(GIT_LFS_POINTER) {
            return Err(invalid("it is only a Git LFS pointer; `git lfs pull` fetches the file"));
        } else if safetensors::is_file(file.fill_buf()?) {
            return safetensors::read(file.into_inner(), path);
        } else if !file.fill_buf()?.starts_with(b"PK") {
            let mut array = npy::read(&mut file)?;
            array.origin = path.display().to_string();
            return Ok(vec![array]);
        } else if file.get_ref().metadata()?.is_file() {
            return npz::read(file, path);
        }
        // An archive is read from its end, which a pipe does not allow.
        let mut bytes = Vec::new();
        file.read_to_end(&mut bytes)?;
        npz::read(Cursor::new(bytes), path)
    };
    read().map_err(|error| Error::read(path, error))
}

/// The place of an array whose key is only a number.
fn number(array: &StoredArray) -> Option<u64> {
    array.key()?.trim_start_matches("arr_").parse().ok()
}

pub(crate) fn is_file(start: &[u8]) -> bool {
    start.starts_with(npy::MAGIC) || start.starts_with(b"PK\x03\x04") || safetensors::is_file(start)
}

/// Writes one array as an `.npy` file, whole or not at all.
pub fn write_npy(path: impl AsRef<Path>, array: &Literal) -> Result<(), Error> {
    write_whole(path, |file| npy::write(file, array))
}

/// Writes arrays as `arr_0`, `arr_1`, … of an `.npz` file, whole or not at all.
pub fn write_npz<'a>(path: impl AsRef<Path>, arrays: impl IntoIterator<Item = &'a Literal>) -> Result<(), Error> {
    write_whole(path, |file| npz::write(file, arrays))
}

fn invalid(problem: impl ToString) -> io::Error {
    io::Error::new(io::ErrorKind::InvalidData, problem.to_string())
}
