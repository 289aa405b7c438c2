use std::fmt;
use std::rc::Rc;
use std::sync::Arc;

use xlava_shape::{ArrayShape, ElementType, MAX_RANK, Shape};

use crate::error::{Result, check_nesting, ensure, invalid, unsupported};

/// Types can share their parts, so a few bytes could otherwise describe a tuple of any size.
const MAX_TUPLE_SIZE: usize = 1 << 16;

#[derive(Clone)]
pub(crate) enum Type {
    Element(ElementType),
    /// A dimension is `None` if it is symbolic, and so are all of them together if even the rank is.
    Tensor(ElementType, Option<Rc<[Option<usize>]>>),
    Token,
    Tuple {
        elements: Rc<[Type]>,
        size: usize,
        depth: usize,
    },
    /// An array or a token, of an op that passes its operands on.
    Any,
    None,
    /// A type that no value may have here, by name.
    Other(Arc<str>),
}

impl Type {
    pub(crate) fn other(name: &str) -> Self {
        Self::Other(name.into())
    }

    pub(crate) fn tensor(element: Self, dims: Option<Vec<Option<usize>>>) -> Result<Self> {
        ensure!(dims.as_ref().is_none_or(|dims| dims.len() <= MAX_RANK), "a rank cannot exceed {MAX_RANK}");
        match element {
            Self::Element(element) => Ok(Self::Tensor(element, dims.map(Rc::from))),
            Self::Other(_) => Ok(element),
            _ => Err(invalid(format_args!("a tensor cannot hold {element}"))),
        }
    }

    pub(crate) fn complex(part: &Self) -> Self {
        let complex = if let Self::Element(part) = part { part.complex_type() } else { None };
        complex.map_or_else(|| Self::other("complex with parts other than f32 or f64"), Self::Element)
    }

    pub(crate) fn tuple(elements: Vec<Self>) -> Result<Self> {
        let size = elements.iter().map(Self::size).fold(1, usize::saturating_add);
        let depth = elements.iter().map(|it| if let Self::Tuple { depth, .. } = it { *depth } else { 0 });
        let depth = depth.max().unwrap_or(0) + 1;
        check_nesting(depth)?;
        if size > MAX_TUPLE_SIZE {
            return Err(unsupported(format_args!("a tuple of more than {MAX_TUPLE_SIZE} parts")));
        }
        Ok(Self::Tuple { elements: elements.into(), size, depth })
    }

    /// The number of types within, this one included.
    pub(crate) fn size(&self) -> usize {
        if let Self::Tuple { size, .. } = self { *size } else { 1 }
    }

    pub(crate) fn is_symbolic(&self) -> bool {
        matches!(self, Self::Tensor(_, dims) if dims.as_ref().is_none_or(|dims| dims.contains(&None)))
    }

    pub(crate) fn check_supported(&self) -> Result<()> {
        if let Self::Other(name) = self { Err(unsupported(format_args!("the type {name:.80}"))) } else { Ok(()) }
    }

    pub(crate) fn element_type(&self) -> Result<ElementType> {
        self.check_supported()?;
        match self {
            Self::Tensor(element, _) => Ok(*element),
            _ => Err(invalid(format_args!("expected a tensor, found {self}"))),
        }
    }

    /// The shape of a tensor whose dimensions are all fixed.
    pub(crate) fn array(&self) -> Result<ArrayShape> {
        let element = self.element_type()?;
        let dims = if let Self::Tensor(_, Some(dims)) = self { dims.iter().copied().collect() } else { None };
        let dims: Vec<_> = dims.ok_or_else(|| unsupported(format_args!("{self}, whose size is not known here,")))?;
        Ok(ArrayShape::try_new(element, dims)?)
    }

    pub(crate) fn shape(&self) -> Result<Shape> {
        match self {
            Self::Token => Ok(Shape::Token),
            Self::Tuple { elements, .. } => elements.iter().map(Self::shape).collect::<Result<_>>().map(Shape::Tuple),
            _ => self.array().map(Shape::Array),
        }
    }

    /// Whether a value of this type may have `shape`.
    pub(crate) fn admits(&self, shape: &Shape) -> bool {
        match (self, shape) {
            (Self::Tensor(element, dims), Shape::Array(array)) => {
                let fit = |(dim, size): (&Option<usize>, &usize)| dim.is_none_or(|dim| dim == *size);
                *element == array.element_type()
                    && dims.as_ref().is_none_or(|it| it.len() == array.rank() && it.iter().zip(array.dims()).all(fit))
            }
            (Self::Tuple { elements, .. }, Shape::Tuple(shapes)) => {
                elements.len() == shapes.len() && elements.iter().zip(shapes).all(|(ty, shape)| ty.admits(shape))
            }
            (Self::Element(element), Shape::Array(array)) => array.is_scalar() && *element == array.element_type(),
            (Self::Token | Self::Any, Shape::Token) | (Self::Any, Shape::Array(_)) => true,
            _ => false,
        }
    }
}

impl fmt::Display for Type {
    /// Writes the type as HLO would, to be compared with shapes in messages.
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Element(element) => write!(f, "the bare type {element}"),
            Self::Tensor(element, None) => write!(f, "{element}[*]"),
            Self::Tensor(element, Some(dims)) => {
                let dims: Vec<_> = dims.iter().map(|dim| dim.map_or("?".into(), |dim| dim.to_string())).collect();
                write!(f, "{element}[{}]", dims.join(","))
            }
            Self::Token => f.write_str("token[]"),
            Self::Tuple { elements, .. } => {
                write!(f, "({})", elements.iter().map(Self::to_string).collect::<Vec<_>>().join(", "))
            }
            Self::Any => f.write_str("an array or a token"),
            Self::None => f.write_str("none"),
            Self::Other(name) => write!(f, "{name:.80}"),
        }
    }
}
