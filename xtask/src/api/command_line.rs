//! The subcommands of `xlava`, their flags and the values that those take, as its help gives them.

use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result};

use super::Listing;
use crate::process::Checked;

pub(super) fn listing(cli: &Path) -> Result<Listing> {
    let overview = Command::new(cli).arg("-h").read()?;
    let (_, commands) = overview.split_once("Commands:\n").context("the help lists no commands")?;
    let commands = commands.lines().map_while(|line| line.split_whitespace().next());

    let mut listing = Listing::new();
    add_flags(&mut listing, "xlava", &overview);
    for command in commands.filter(|&command| command != "help") {
        let help = Command::new(cli).args([command, "-h"]).read()?;
        add_flags(&mut listing, &format!("xlava {command}"), &help);
    }
    Ok(listing)
}

/// An entry of the help reads `-o, --output <PATH>  What it does [possible values: a, b]`, on one line or on two.
fn add_flags(listing: &mut Listing, command: &str, help: &str) {
    let mut entry = command.to_owned();
    for line in help.lines().map(str::trim) {
        if line.starts_with(['-', '<']) {
            let (spelling, _description) = line.split_once("  ").unwrap_or((line, ""));
            let takes = if spelling.contains(" <") { " VALUE" } else { "" };
            for name in spelling.split([' ', ',']).filter(|word| word.starts_with('-')) {
                listing.insert(format!("{command} {name}{takes}"));
            }
            let long_name = spelling.split(' ').find(|word| word.starts_with("--"));
            entry = long_name.map_or(command.into(), |name| format!("{command} {name}"));
        }
        if let Some((_, values)) = line.split_once("[possible values: ") {
            for value in values.trim_end_matches(']').split(", ") {
                listing.insert(format!("{entry} {value}"));
            }
        }
    }
}
