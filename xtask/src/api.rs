//! `cargo xtask api`: nothing that a release promised is gone.
//!
//! Each interface is listed as lines of text, one a promise, and `xtask/api` holds the listings of the last release.
//! Every line there must still be listed. New lines are allowed.

mod c_header;
mod command_line;
mod python;
mod rust;

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::Path;

use anyhow::{Result, ensure};

pub(crate) use self::rust::{AS_RUSTDOC, run_rustdoc};
use crate::process::files;

const RELEASED: &str = "xtask/api";

/// What one interface promises.
type Listing = BTreeSet<String>;

/// Fails if a promise of the last release is broken.
pub(crate) fn check(cli: &Path) -> Result<()> {
    let current = listings(cli)?;
    let (mut kept, mut broken) = (0, Vec::new());
    for path in files(RELEASED, "txt")? {
        let name = path.file_stem().unwrap_or_default().to_string_lossy();
        let listing = current.get(name.as_ref());
        for promise in fs::read_to_string(&path)?.lines() {
            if listing.is_some_and(|listing| listing.contains(promise)) {
                kept += 1;
            } else {
                broken.push(format!("  {name}: {promise}"));
            }
        }
    }
    ensure!(broken.is_empty(), "these were released, and are now gone or changed:\n{}", broken.join("\n"));
    ensure!(kept > 0, "{RELEASED} lists nothing");
    eprintln!("All {kept} promises of the last release are kept");
    Ok(())
}

/// Makes today's interfaces the promised ones.
pub(crate) fn release(cli: &Path) -> Result<()> {
    let current = listings(cli)?;
    fs::create_dir_all(RELEASED)?;
    for path in files(RELEASED, "txt")? {
        fs::remove_file(path)?;
    }
    for (name, listing) in current {
        let text: String = listing.into_iter().map(|promise| promise + "\n").collect();
        fs::write(format!("{RELEASED}/{name}.txt"), text)?;
    }
    Ok(())
}

fn listings(cli: &Path) -> Result<BTreeMap<String, Listing>> {
    let mut listings = rust::listings()?;
    listings.insert("command-line".into(), command_line::listing(cli)?);
    listings.insert("c-header".into(), c_header::listing()?);
    listings.insert("python".into(), python::listing()?);
    Ok(listings)
}
