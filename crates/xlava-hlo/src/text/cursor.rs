//! Reading words, numbers, strings and lists out of text.

use std::fmt::Display;
use std::str::FromStr;

use super::Result;
use super::lexing::{self, blank_length, prefix};
use crate::ir::module::is_name_char;
use crate::{Error, ErrorKind};

/// A position in the text, always past any blanks and comments. Copy it to look ahead or to point at something later.
#[derive(Clone, Copy)]
pub(super) struct Cursor<'a> {
    text: &'a str,
    offset: usize,
}

impl<'a> Cursor<'a> {
    pub(super) fn new(text: &'a str) -> Self {
        let mut cursor = Self { text: text.trim_start_matches('\u{feff}'), offset: 0 };
        cursor.advance(0);
        cursor
    }

    pub(super) fn rest(self) -> &'a str {
        &self.text[self.offset..]
    }

    pub(super) fn peek(self) -> Option<u8> {
        self.text.as_bytes().get(self.offset).copied()
    }

    /// Whether no blank comes just before this position.
    pub(super) fn follows_directly(self) -> bool {
        !self.text[..self.offset].ends_with(char::is_whitespace)
    }

    fn advance(&mut self, length: usize) {
        self.offset += length;
        self.offset += blank_length(self.rest());
    }

    pub(super) fn locate(self, error: Error) -> Error {
        error.at(self.text, self.offset)
    }

    pub(super) fn fail<T>(self, kind: ErrorKind, message: impl Display) -> Result<T> {
        Err(self.locate(Error::new(kind, message)))
    }

    pub(super) fn expected<T>(self, what: impl Display) -> Result<T> {
        Err(self.locate(lexing::expected(what, self.peek_word(), self.rest())))
    }

    pub(super) fn unsupported<T>(self, what: impl Display) -> Result<T> {
        self.fail(ErrorKind::Unsupported, format_args!("{what} is not supported"))
    }

    /// Moves past `symbol`, if it is next.
    pub(super) fn eat(&mut self, symbol: &str) -> bool {
        let found = self.rest().starts_with(symbol);
        if found {
            self.advance(symbol.len());
        }
        found
    }

    pub(super) fn expect(&mut self, symbol: &str) -> Result<()> {
        if self.eat(symbol) { Ok(()) } else { self.expected(format_args!("`{symbol}`")) }
    }

    pub(super) fn take_while(&mut self, accept: impl Fn(char) -> bool) -> &'a str {
        let taken = prefix(self.rest(), accept);
        self.advance(taken.len());
        taken
    }

    pub(super) fn peek_word(self) -> &'a str {
        prefix(self.rest(), is_name_char)
    }

    /// The first character after the next word.
    pub(super) fn after_word(mut self) -> Option<u8> {
        self.take_while(is_name_char);
        self.peek()
    }

    /// Moves past `word`, if it is the whole of the next word.
    pub(super) fn eat_word(&mut self, word: &str) -> bool {
        self.peek_word() == word && self.eat(word)
    }

    pub(super) fn word(&mut self, what: &str) -> Result<&'a str> {
        match self.take_while(is_name_char) {
            "" => self.expected(what),
            word => Ok(word),
        }
    }

    pub(super) fn name(&mut self) -> Result<&'a str> {
        self.eat("%");
        self.word("a name")
    }

    /// A word that `lookup` knows.
    pub(super) fn keyword<T>(&mut self, what: &str, lookup: impl FnOnce(&str) -> Option<T>) -> Result<T> {
        let start = *self;
        lookup(self.word(what)?).map_or_else(|| start.expected(what), Ok)
    }

    pub(super) fn boolean(&mut self) -> Result<bool> {
        self.keyword("`true` or `false`", |word| word.parse().ok())
    }

    pub(super) fn integer<T: FromStr>(&mut self) -> Result<T> {
        let start = *self;
        let digits = self.take_while(|c| c.is_ascii_digit() || c == '-');
        digits.parse().or_else(|_| start.expected(if digits.is_empty() { "an integer" } else { "an integer in range" }))
    }

    /// The text of a real number, `inf` or `nan`.
    pub(super) fn number(&mut self) -> &'a str {
        self.take_while(|c| c.is_ascii_alphanumeric() || matches!(c, '.' | '-' | '+'))
    }

    /// Items between brackets, separated by commas.
    pub(super) fn list<T>(&mut self, ends: [&str; 2], mut item: impl FnMut(&mut Self) -> Result<T>) -> Result<Vec<T>> {
        self.expect(ends[0])?;
        let mut items = Vec::new();
        while !self.eat(ends[1]) {
            if !items.is_empty() && !self.eat(",") {
                return self.expected(format_args!("`,` or `{}`", ends[1]));
            }
            items.push(item(self)?);
        }
        Ok(items)
    }

    pub(super) fn braced<T>(&mut self, item: impl FnMut(&mut Self) -> Result<T>) -> Result<Vec<T>> {
        self.list(["{", "}"], item)
    }

    /// `{0,2,3}`
    pub(super) fn dims(&mut self) -> Result<Vec<usize>> {
        self.braced(Self::integer)
    }

    /// A quoted string with C's escapes.
    pub(super) fn bytes(&mut self) -> Result<Vec<u8>> {
        let Some(inside) = self.rest().strip_prefix('"') else { return self.expected("a string") };
        let (mut rest, mut bytes) = (inside.as_bytes(), Vec::new());
        loop {
            let (byte, length) = match *rest {
                [] | [b'\\'] => return self.fail(ErrorKind::Syntax, "the string has no end"),
                [b'"', ..] => break,
                [b'\\', ..] => unescape(rest).map_or_else(|| self.fail(ErrorKind::Syntax, "unknown escape"), Ok)?,
                [byte, ..] => (byte, 1),
            };
            bytes.push(byte);
            rest = &rest[length..];
        }
        self.advance(inside.len() - rest.len() + 2);
        Ok(bytes)
    }

    pub(super) fn string(&mut self) -> Result<String> {
        self.bytes().map(|bytes| String::from_utf8_lossy(&bytes).into_owned())
    }

    /// Moves past the next `}`.
    pub(super) fn skip_to_brace(&mut self) -> Result<()> {
        while let Some(next) = self.rest().chars().next().filter(|&next| next != '}') {
            self.advance(next.len_utf8());
        }
        self.expect("}")
    }

    /// Takes an attribute's value as it stands, up to the first blank or comma outside brackets and strings.
    pub(super) fn raw_value(&mut self) -> Result<&'a str> {
        let bytes = self.rest().as_bytes();
        let (mut length, mut depth, mut quoted) = (0, 0usize, false);
        while let Some(&byte) = bytes.get(length) {
            match byte {
                b'"' => quoted = !quoted,
                b'\\' if quoted => length += 1,
                _ if quoted => {}
                // A comment may hold brackets and quotes.
                b'/' if depth > 0 => length += blank_length(&self.rest()[length..]).saturating_sub(1),
                b'{' | b'(' | b'[' => depth += 1,
                b'}' | b')' | b']' if depth > 0 => depth -= 1,
                b'}' | b')' | b']' | b',' | b' ' | b'\t' | b'\r' | b'\n' | b'/' if depth == 0 => break,
                _ => {}
            }
            length += 1;
        }
        if quoted || depth > 0 {
            return self.fail(ErrorKind::Syntax, "a bracket or a string in this value is never closed");
        } else if length == 0 {
            return self.expected("a value");
        }
        let value = &self.rest()[..length];
        self.advance(length);
        Ok(value)
    }

    /// The value from here, as `read` makes it, which has to end exactly at `end`.
    pub(super) fn read_to<T>(mut self, end: Self, read: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        let value = read(&mut self)?;
        if self.offset == end.offset { Ok(value) } else { self.expected("the end of the value") }
    }
}

/// The byte that an escape stands for, and the escape's length with its backslash.
fn unescape(escape: &[u8]) -> Option<(u8, usize)> {
    let digits = |skip: usize, radix: u32, most: usize| {
        let digits = escape[skip..].iter().take(most).map_while(|&digit| char::from(digit).to_digit(radix));
        let (value, count) = digits.fold((0, 0), |(value, count), digit| (value * radix + digit, count + 1));
        Some((u8::try_from(value).ok().filter(|_| count > 0)?, skip + count))
    };
    match escape[1] {
        b'x' => digits(2, 16, 2),
        b'0'..=b'7' => digits(1, 8, 3),
        letter => Some((b"\x07\x08\x0c\n\r\t\x0b\\'\"?"[b"abfnrtv\\'\"?".iter().position(|&it| it == letter)?], 2)),
    }
}
