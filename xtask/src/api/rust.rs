//! The public items and the features of each published crate, from rustdoc's JSON.

use std::collections::{BTreeMap, HashSet};
use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result};
use serde_json::Value;

use super::Listing;
use crate::cargo::cargo;
use crate::process::Checked;

/// Published only because the compiler needs it.
const INTERNAL: &str = "xlava-kernel";

/// Traits that stable Rust cannot name, so that no user can rely on them.
const UNSTABLE_TRAITS: [&str; 3] = ["Freeze", "StructuralPartialEq", "UnsafeUnpin"];

/// Set when cargo starts this program in place of rustdoc.
pub(crate) const AS_RUSTDOC: &str = "XTASK_AS_RUSTDOC";

/// A stable rustdoc writes JSON only with `RUSTC_BOOTSTRAP`. Set for all of cargo, that would rebuild the dependencies.
pub(crate) fn run_rustdoc() -> Result<()> {
    Command::new("rustdoc").args(std::env::args_os().skip(1)).env("RUSTC_BOOTSTRAP", "1").run()
}

pub(super) fn listings() -> Result<BTreeMap<String, Listing>> {
    let mut doc = cargo("doc");
    doc.args(["--quiet", "--workspace", "--all-features", "--lib", "--no-deps"]);
    doc.env("RUSTDOC", std::env::current_exe()?).env(AS_RUSTDOC, "1");
    doc.env("RUSTDOCFLAGS", "-Z unstable-options --output-format json").run()?;

    let metadata = cargo("metadata").args(["--no-deps", "--format-version=1"]).read()?;
    let metadata: Value = serde_json::from_str(&metadata)?;
    let docs = Path::new(metadata["target_directory"].as_str().context("cargo names no target folder")?).join("doc");
    let mut listings = BTreeMap::new();
    for package in elements(&metadata["packages"]) {
        let name = package["name"].as_str().context("a package has no name")?;
        let is_published = package["publish"].is_null();
        if !is_published || name == INTERNAL {
            continue;
        }
        let features = package["features"].as_object().context("cargo lists no features")?;
        let mut listing: Listing = features.keys().map(|feature| format!("feature {feature}")).collect();
        if elements(&package["targets"]).any(|target| target["kind"][0] == "lib") {
            listing.extend(items(&docs, &name.replace('-', "_"))?);
        }
        listings.insert(name.into(), listing);
    }
    Ok(listings)
}

fn items(docs: &Path, library: &str) -> Result<Listing> {
    let path = docs.join(format!("{library}.json"));
    let api = public_api::Builder::from_rustdoc_json(&path).omit_blanket_impls(true).build()?;
    let json: Value = serde_json::from_slice(&std::fs::read(&path)?)?;
    let index = &json["index"];
    let implied = members_of_trait_impls(index);

    let mut listing = Listing::new();
    for item in api.items() {
        let details = &index[item.id().0.to_string()];
        let is_implied = implied.contains(&details["id"]) && details["inner"]["function"].is_object();
        if is_implied || is_no_promise(&details["inner"]["impl"]) {
            continue;
        }
        let line = without_foreign_modules(&item.to_string(), library);
        if let Some(members) = closed_members(details) {
            let names: Vec<_> = members_named(index, &members).collect();
            listing.insert(format!("{line} has exactly: {}", names.join(", ")).trim_end().into());
        }
        if let Some(members) = details["inner"]["trait"].get("items") {
            let required: Vec<_> = elements(members).filter(|id| is_required(&index[id.to_string()])).collect();
            let names: Vec<_> = members_named(index, &required).collect();
            listing.insert(format!("{line} requires exactly: {}", names.join(", ")).trim_end().into());
        }
        listing.insert(line);
    }
    Ok(listing)
}

/// The methods in `impl Trait for Type` follow from that line.
fn members_of_trait_impls(index: &Value) -> HashSet<&Value> {
    let items = index.as_object().into_iter().flat_map(|index| index.values());
    let impls = items.map(|item| &item["inner"]["impl"]);
    impls.filter(|block| block["trait"].is_object()).flat_map(|block| elements(&block["items"])).collect()
}

fn is_no_promise(impl_block: &Value) -> bool {
    let trait_path = impl_block["trait"]["path"].as_str().unwrap_or_default();
    impl_block["is_negative"] == true || UNSTABLE_TRAITS.iter().any(|name| trait_path.ends_with(name))
}

/// The variants or fields of an item that users can match or build in full. One more would break them.
fn closed_members(item: &Value) -> Option<Vec<&Value>> {
    if elements(&item["attrs"]).any(|attribute| attribute == "non_exhaustive") {
        return None;
    }
    let inner = &item["inner"];
    if let Some(variants) = inner["enum"].get("variants") {
        return Some(elements(variants).collect());
    }
    let with_fields = inner["struct"]["kind"].get("plain").or(inner["variant"]["kind"].get("struct"))?;
    let has_private_fields = with_fields["has_stripped_fields"] == true;
    (!has_private_fields).then(|| elements(&with_fields["fields"]).collect())
}

/// Whether an implementation of a trait must define this item of it.
fn is_required(member: &Value) -> bool {
    let inner = &member["inner"];
    let lacks = |kind: &str, default: &str| inner[kind].get(default).is_some_and(Value::is_null);
    inner["function"]["has_body"] == false || lacks("assoc_type", "type") || lacks("assoc_const", "value")
}

fn members_named<'a>(index: &'a Value, ids: &'a [&Value]) -> impl Iterator<Item = &'a str> {
    ids.iter().filter_map(|id| index[id.to_string()]["name"].as_str())
}

/// Rustdoc names another crate's type by the private module that defines it, which is free to move.
/// So `xlava_hlo::ir::module::Module` becomes `xlava_hlo::Module`.
fn without_foreign_modules(line: &str, library: &str) -> String {
    let is_separator = |c: char| !c.is_alphanumeric() && c != '_' && c != ':';
    let shorten = |path: &str| {
        let segments: Vec<_> = path.split("::").collect();
        match segments.iter().position(|segment| segment.starts_with(char::is_uppercase)) {
            Some(name) if name > 1 && segments[0] != library => [&segments[..1], &segments[name..]].concat().join("::"),
            _ => path.to_owned(),
        }
    };
    line.split_inclusive(is_separator).map(shorten).collect()
}

fn elements(array: &Value) -> impl Iterator<Item = &Value> {
    array.as_array().into_iter().flatten()
}
