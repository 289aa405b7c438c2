//! Files that appear whole or not at all.

use std::fs::{self, File};
use std::io::{self, Seek};
use std::path::Path;

use crate::Error;

/// Has `write` fill a temporary file, which then takes the place of `path`. After a failure, `path` is as it was.
pub fn write_whole(path: impl AsRef<Path>, write: impl FnOnce(&mut File) -> io::Result<()>) -> Result<(), Error> {
    let path = path.as_ref();
    // A link is followed, not replaced.
    let target = fs::canonicalize(path).unwrap_or_else(|_| path.into());
    let written = match fs::metadata(&target) {
        Ok(existing) if !existing.is_file() => pour(&target, write),
        existing => replace(&target, existing.ok().map(|existing| existing.permissions()), write),
    };
    written.map_err(|error| Error::write(path, error))
}

fn replace(
    target: &Path,
    permissions: Option<fs::Permissions>,
    write: impl FnOnce(&mut File) -> io::Result<()>,
) -> io::Result<()> {
    let folder = target.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."));
    // Made as any new file is, since a temporary file's own permissions are private.
    let mut file = tempfile::Builder::new().prefix(".xlava").make_in(folder, |path| File::create_new(path))?;
    write(file.as_file_mut())?;
    permissions.map_or(Ok(()), |permissions| file.as_file().set_permissions(permissions))?;
    file.as_file().sync_all()?;
    // Unlike `persist`, this replaces a file on Windows while it is open, as an input that is also the output is.
    fs::rename(file.path(), target)?;
    file.disable_cleanup(true);
    Ok(())
}

/// A pipe or a device must not be replaced, and cannot seek.
fn pour(target: &Path, write: impl FnOnce(&mut File) -> io::Result<()>) -> io::Result<()> {
    let mut file = tempfile::tempfile()?;
    write(&mut file)?;
    file.rewind()?;
    io::copy(&mut file, &mut File::options().write(true).open(target)?).map(drop)
}
