//! CHLO: the ops that frameworks use and StableHLO leaves out.

use xlava_hlo::{Op, UnaryOp, Value};
use xlava_shape::{ElementType, Literal};

use super::exact::{same_floats, working_type};
use super::{Site, Values, array, special};
use crate::error::{Result, ensure, invalid, unsupported};
use crate::mlir::{Attribute, Dictionary};

impl<'b> Site<'_, 'b, '_> {
    /// Whether HLO has this op, for these operands.
    pub(super) fn is_native_chlo(self, name: &str) -> bool {
        let is_real = matches!(self.x, [x] if array(*x).is_ok_and(|x| x.element_type().is_float()));
        name == "top_k" || (is_real && UnaryOp::from_name(name).is_some())
    }

    pub(super) fn chlo(self, name: &str, attributes: &Dictionary) -> Result<Values<'b>> {
        if let Some(name) = name.strip_prefix("broadcast_") {
            let site = Site { x: &self.broadcast_together()?, ..self };
            let is_chlo = matches!(name, "next_after" | "polygamma" | "zeta");
            return Ok(vec![if is_chlo { site.chlo_function(name)? } else { site.single(name)? }]);
        }
        Ok(match name {
            "top_k" => {
                let largest = attributes.integer_or("largest", 1u8)? != 0;
                self.op(Op::TopK { k: attributes.integer("k")?, largest }, self.x)?.elements()
            }
            "constant" => vec![self.constant()?],
            "constant_like" => vec![self.constant_like()?],
            _ => vec![self.chlo_function(name)?],
        })
    }

    /// As in NumPy, unless `broadcast_dimensions` says where the operand of lower rank goes.
    fn broadcast_together(self) -> Result<Values<'b>> {
        let shapes: Vec<_> = self.x.iter().map(|&x| array(x)).collect::<Result<_>>()?;
        let rank = shapes.iter().map(|shape| shape.rank()).max().unwrap_or(0);
        let listed: Vec<usize> = self.attributes().integers("broadcast_dimensions")?;
        let places =
            |own: usize| if own < rank && own == listed.len() { listed.clone() } else { (rank - own..rank).collect() };
        let mut dims = vec![1; rank];
        for shape in &shapes {
            for (&size, place) in shape.dims().iter().zip(places(shape.rank())) {
                dims.get_mut(place).into_iter().filter(|dim| **dim == 1).for_each(|dim| *dim = size);
            }
        }
        self.x.iter().zip(&shapes).map(|(&x, shape)| self.broadcast(x, &places(shape.rank()), &dims)).collect()
    }

    fn constant_like(self) -> Result<Value<'b>> {
        let ([like], ty) = (self.operands()?, self.result_element()?);
        let value = match self.attributes().get("value") {
            Some(&Attribute::Integer(value, _)) => self.b.scalar(ty, value as i64),
            Some(&Attribute::Float(value, _)) => self.b.constant(Literal::from_f64(ty, value)),
            _ => return Err(unsupported("a value other than a real number")),
        };
        self.broadcast(value, &[], array(like)?.dims())
    }

    fn chlo_function(self, name: &str) -> Result<Value<'b>> {
        if let Some(op) = UnaryOp::from_name(name) {
            return self.op(op, self.x);
        }
        let x = *self.x.first().ok_or_else(|| invalid("an operand is missing"))?;
        let ty = array(x)?.element_type();
        let floats = |count| same_floats(self.x, count, name == "atan");
        let unary =
            |function: fn(Value<'b>) -> Value<'b>| floats(1).map(|_| function(x.convert(working_type(ty))).convert(ty));
        let binary = |function: fn(Value<'b>, Value<'b>) -> Value<'b>| {
            floats(2).map(|_| function(x.convert(working_type(ty)), self.x[1].convert(working_type(ty))).convert(ty))
        };
        match name {
            "conj" => Ok(if ty.is_complex() { x.real().complex(-x.imag()) } else { x }),
            // The difference of two squares would cancel.
            "square" if ty.is_complex() => {
                Ok(((x.real() - x.imag()) * (x.real() + x.imag())).complex(x.real() * x.imag() * 2))
            }
            "square" => Ok(x * x),
            "is_inf" => floats(1).map(|_| x.convert(working_type(ty)).abs().eq(f64::INFINITY)),
            "is_pos_inf" => floats(1).map(|_| x.convert(working_type(ty)).eq(f64::INFINITY)),
            "is_neg_inf" => floats(1).map(|_| x.convert(working_type(ty)).eq(f64::NEG_INFINITY)),
            "next_after" => floats(2).and_then(|_| next_after(x, self.x[1])),
            "mulhi" => {
                let [a, b] = self.operands()?;
                ensure!(ty.is_integer() && a.shape() == b.shape(), "expected integers of one shape");
                multiply_high(a, b)
            }
            "atan" => unary(arctangent),
            "erfc" => unary(special::erfc),
            "erf_inv" => unary(special::inverse_erf),
            "lgamma" => unary(special::log_gamma),
            "digamma" => unary(special::digamma),
            "bessel_i1e" => unary(special::scaled_bessel_i1),
            "zeta" => binary(special::zeta),
            "polygamma" => binary(special::polygamma),
            _ => Err(unsupported("this op")),
        }
    }
}

fn arctangent(x: Value<'_>) -> Value<'_> {
    if !x.element_type().is_complex() {
        return x.atan2(1);
    }
    let turned = (-x.imag()).complex(x.real()).unary(UnaryOp::Atanh);
    turned.imag().complex(-turned.real())
}

fn unsigned_like(ty: ElementType) -> Result<ElementType> {
    ElementType::integer(false, ty.bit_width()).ok_or_else(|| unsupported(format_args!("the type {ty}")))
}

/// Works on the bits, so that subnormal numbers count on any device.
fn next_after<'b>(from: Value<'b>, toward: Value<'b>) -> Result<Value<'b>> {
    let ty = from.element_type();
    let (unsigned, sign) = (unsigned_like(ty)?, ty.float_format().map_or(0, |format| format.sign_mask()));
    let [x, y] = [from, toward].map(|x| x.bitcast_convert(unsigned));
    let [x_size, y_size] = [x, y].map(|bits| bits & !sign);
    let shrinks = x_size.gt(y_size) | ((x ^ y) & sign).ne(0);
    let stepped = x_size.eq(0).select((y & sign) | 1, shrinks.select(x - 1, x + 1));
    let next = (x.eq(y) | (x_size | y_size).eq(0)).select(y, stepped).bitcast_convert(ty);
    Ok(from.ne(from).select(from, toward.ne(toward).select(toward, next)))
}

/// The upper half of the full product, from the four products of half words.
fn multiply_high<'b>(a: Value<'b>, b: Value<'b>) -> Result<Value<'b>> {
    let ty = a.element_type();
    let (unsigned, half) = (unsigned_like(ty)?, ty.bit_width() / 2);
    let mask = (1u64 << half) - 1;
    let [(a_high, a_low), (b_high, b_low)] = [a, b].map(|x| x.bitcast_convert(unsigned)).map(|x| (x >> half, x & mask));
    let first = a_high * b_low + ((a_low * b_low) >> half);
    let second = a_low * b_high + (first & mask);
    let high = (a_high * b_high + (first >> half) + (second >> half)).bitcast_convert(ty);
    Ok(if ty.is_signed() { high - a.lt(0).select(b, 0) - b.lt(0).select(a, 0) } else { high })
}
