//! What the readers of HLO text and of MLIR text have in common.

use std::fmt::Display;

use crate::{Error, ErrorKind};

/// The length of the blanks and comments that `text` starts with.
pub fn blank_length(text: &str) -> usize {
    let mut length = 0;
    loop {
        length += match text.as_bytes()[length..] {
            [b' ' | b'\t' | b'\r' | b'\n', ..] => 1,
            [b'/', b'/', ..] => text[length..].find('\n').unwrap_or(text.len() - length),
            [b'/', b'*', ..] => text[length + 2..].find("*/").map_or(text.len() - length, |end| end + 4),
            _ => return length,
        };
    }
}

/// Whether any name may hold `c`. Beyond ASCII that is all but blanks, so that accents and every script count.
pub fn is_letter(c: char) -> bool {
    if c.is_ascii() { c.is_ascii_alphanumeric() || c == '_' } else { !c.is_whitespace() && !c.is_control() }
}

/// The characters that `text` starts with and `accept` takes.
pub fn prefix(text: &str, mut accept: impl FnMut(char) -> bool) -> &str {
    &text[..text.find(|c| !accept(c)).unwrap_or(text.len())]
}

/// The error for text that goes on with `rest`, of which `word` is the first word, where `what` should be.
pub fn expected(what: impl Display, word: &str, rest: &str) -> Error {
    let found = match (word, rest.chars().next()) {
        (_, None) => "the end of the text".into(),
        ("", Some(character)) => format!("`{}`", character.escape_debug()),
        (word, _) => format!("`{word:.40}`"),
    };
    Error::new(ErrorKind::Syntax, format_args!("expected {what}, found {found}"))
}
