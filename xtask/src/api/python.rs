//! The names that the Python package exports.

use anyhow::{Context, Result};

use super::Listing;

const PACKAGE: &str = "crates/xlava-pjrt/python/xlava/__init__.py";

pub(super) fn listing() -> Result<Listing> {
    let source = std::fs::read_to_string(PACKAGE)?;
    let (_, rest) = source.split_once("__all__ = [").context("the Python package has no `__all__`")?;
    let (list, _) = rest.split_once(']').context("`__all__` has no end")?;
    let names = list.split(',').map(|name| name.trim().trim_matches('"'));
    Ok(names.filter(|name| !name.is_empty()).map(|name| format!("xlava.{name}")).collect())
}
