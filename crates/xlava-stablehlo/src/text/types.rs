//! Types and locations.

use std::sync::Arc;

use xlava_hlo::Metadata;
use xlava_shape::ElementType;

use super::Parser;
use crate::error::Result;
use crate::mlir::{Type, file_location, merged_location, named_location};

impl Parser<'_> {
    pub(super) fn ty(&mut self) -> Result<Type> {
        self.nested(|this| match this.at.peek() {
            b'(' => this.function_type().map(|_| Type::other("function")),
            b'!' => this.dialect_type(),
            _ => this.builtin_type(),
        })
    }

    /// Gives the results.
    pub(super) fn function_type(&mut self) -> Result<Vec<Type>> {
        self.list("(", ")", Self::ty)?;
        self.at.expect("->")?;
        self.result_types()
    }

    /// What follows an arrow.
    pub(super) fn result_types(&mut self) -> Result<Vec<Type>> {
        if self.at.peek() == b'(' { self.list("(", ")", Self::ty) } else { Ok(vec![self.ty()?]) }
    }

    fn dialect_type(&mut self) -> Result<Type> {
        let name = self.at.name("!")?;
        if self.at.peek() == b'<' {
            self.at.skip_brackets()?;
        }
        Ok(match name {
            "stablehlo.token" => Type::Token,
            "stablehlo.future" => Type::Any,
            _ => self.type_aliases.get(name).cloned().unwrap_or_else(|| Type::other(name)),
        })
    }

    fn builtin_type(&mut self) -> Result<Type> {
        let start = self.at;
        match self.at.word("a type")? {
            "tensor" => self.tensor(),
            "tuple" => Type::tuple(self.list("<", ">", Self::ty)?),
            "complex" => match &self.list("<", ">", Self::ty)?[..] {
                [part] => Ok(Type::complex(part)),
                _ => Err(start.expected("a type")),
            },
            "none" => Ok(Type::None),
            name @ ("memref" | "vector") => self.at.skip_brackets().map(|()| Type::other(name)),
            name => scalar_type(name).ok_or_else(|| start.expected("a type")),
        }
    }

    fn tensor(&mut self) -> Result<Type> {
        self.at.expect("<")?;
        let mut dims = (!self.at.eat("*x")).then(Vec::new);
        while let (Some(dims), b'?' | b'0'..=b'9') = (&mut dims, self.at.peek()) {
            dims.push(if self.at.eat("?") { None } else { Some(self.at.count()?) });
            self.at.expect("x")?;
        }
        let element = self.ty()?;
        if self.at.eat(",") {
            let _encoding = self.attribute()?;
        }
        self.at.expect(">")?;
        Type::tensor(element, dims)
    }

    /// `loc(...)`, if it is next.
    pub(super) fn location(&mut self) -> Result<Metadata> {
        if !self.at.eat_word("loc") {
            return Ok(Metadata::default());
        }
        self.at.expect("(")?;
        let location = self.bare_location()?;
        self.at.expect(")").map(|()| location)
    }

    fn bare_location(&mut self) -> Result<Metadata> {
        self.nested(|this| {
            if this.at.peek() == b'#' {
                return Ok(this.locations.get(this.at.name("#")?).cloned().unwrap_or_default());
            }
            if this.at.peek() == b'"' {
                return this.quoted_location();
            }
            let start = this.at;
            match this.at.word("a location")? {
                "unknown" => Ok(Metadata::default()),
                "callsite" => {
                    this.at.expect("(")?;
                    let callee = this.bare_location()?;
                    this.at.expect("at")?;
                    let caller = this.bare_location()?;
                    this.at.expect(")")?;
                    Ok(if callee.source_file.is_some() { callee } else { merged_location(callee, caller) })
                }
                "fused" => {
                    if this.at.peek() == b'<' {
                        this.at.skip_brackets()?;
                    }
                    Ok(this.list("[", "]", Self::bare_location)?.into_iter().fold(Metadata::default(), merged_location))
                }
                _ => Err(start.expected("a location")),
            }
        })
    }

    /// `"file":3:4 to :9`, `"name"` or `"name"(location)`.
    fn quoted_location(&mut self) -> Result<Metadata> {
        let name: Arc<str> = String::from_utf8_lossy(&self.at.string()?).into();
        if self.at.eat(":") {
            let line = self.at.count()?;
            while self.at.eat(":") || self.at.eat("to") || self.at.peek().is_ascii_digit() && self.at.count().is_ok() {}
            return Ok(file_location(name, Some(line as u64)));
        }
        if !self.at.eat("(") {
            return Ok(named_location(name, Metadata::default()));
        }
        let within = self.bare_location()?;
        self.at.expect(")").map(|()| named_location(name, within))
    }
}

/// A number's type, of any width, if `name` is one.
pub(super) fn scalar_type(name: &str) -> Option<Type> {
    let (family, rest) = name.split_at(name.find(|c: char| c.is_ascii_digit()).unwrap_or(name.len()));
    let element = match family {
        "index" => Some(ElementType::S64),
        _ if rest.is_empty() => return None,
        "i" if rest == "1" => Some(ElementType::Pred),
        "i" | "si" | "ui" => ElementType::integer(family != "ui", rest.parse().ok()?),
        "f" | "bf" | "tf" => ElementType::from_name(&name.to_lowercase()),
        _ => return None,
    };
    Some(element.map_or_else(|| Type::other(name), Type::Element))
}
