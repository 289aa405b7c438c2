//! The structures of the header for custom calls. A field's position is part of its promise.

use anyhow::{Context, Result};

use super::Listing;

const HEADER: &str = "crates/xlava-thunks/include/xlava_custom_call.h";

pub(super) fn listing() -> Result<Listing> {
    let code = without_comments(&std::fs::read_to_string(HEADER)?);
    let mut listing = Listing::new();
    let mut rest = code.as_str();
    while let Some((before, after)) = rest.split_once('{') {
        let name = before.split_whitespace().last().context("a structure has no name")?;
        let (body, remainder) = after.split_once('}').context("a structure has no end")?;
        for (position, field) in body.trim().split_terminator(';').enumerate() {
            let words: Vec<_> = field.split_whitespace().collect();
            listing.insert(format!("{name}, field {position}: {}", words.join(" ")));
        }
        rest = remainder;
    }
    Ok(listing)
}

fn without_comments(text: &str) -> String {
    let pieces = text.split("/*");
    pieces.map(|piece| piece.split_once("*/").map_or(piece, |(_comment, code)| code)).collect()
}
