//! The counts that are checked in, with the version of Mesa that gave them.

use std::collections::HashMap;
use std::fs;

use anyhow::{Context, Result, ensure};

use super::counts::{Better, Count};

const TABLE: &str = "xtask/gpu/counts.txt";
const REWRITE: &str = "cargo xtask counts --rewrite";

pub(super) fn write(version: &str, counts: &[Count]) -> Result<()> {
    let mut text = format!("Mesa {version}\n");
    for count in counts {
        text += &format!("{:7.1}  {}\n", count.value, count.label);
    }
    print!("{text}");
    Ok(fs::write(TABLE, text)?)
}

/// Prints the counts beside the table's, and tells whether both are of one version of Mesa. Only then does a count
/// that has got worse fail: another version compiles the same kernels differently.
pub(super) fn compare(version: &str, counts: &[Count]) -> Result<bool> {
    let text = fs::read_to_string(TABLE).with_context(|| format!("cannot read {TABLE}"))?;
    let (heading, rows) = text.split_once('\n').with_context(|| format!("{TABLE} is empty"))?;
    let table: HashMap<_, _> =
        rows.lines().filter_map(|row| row.trim().split_once("  ")).map(|(value, label)| (label, value)).collect();

    let mut worse = Vec::new();
    println!("\n    now    table");
    for count in counts {
        let kept = table.get(count.label.as_str());
        let kept: f64 = kept.with_context(|| format!("{TABLE} lacks `{}`. Run `{REWRITE}`", count.label))?.parse()?;
        let gain = match count.better {
            Better::Higher => count.value - kept,
            Better::Lower => kept - count.value,
        };
        let verdict = if gain < 0.0 {
            " (worse)"
        } else if gain > 0.0 {
            " (better)"
        } else {
            ""
        };
        println!("{:7.1}  {kept:7.1}  {}{verdict}", count.value, count.label);
        if gain < 0.0 {
            worse.push(count.label.as_str());
        }
    }
    if heading.trim() != format!("Mesa {version}") {
        eprintln!("note: the counts are only reported, since the table is for {heading} and this is Mesa {version}");
        return Ok(false);
    }
    ensure!(
        worse.is_empty(),
        "these counts have got worse. If that is meant, run `{REWRITE}`\n  {}",
        worse.join("\n  ")
    );
    Ok(true)
}
