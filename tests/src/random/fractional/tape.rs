//! Reverse-mode differentiation by JAX's rules, so that gradients have the form in which they reach the compiler.

use std::cell::RefCell;

use xlava_hlo::{BinaryOp, DotAlgorithm, Value};
use xlava_shape::ElementType;

use super::tensor::Tensor;

/// From the cotangent of a result to its share of an operand's.
type Pullback<'b> = Box<dyn Fn(&Tensor<'b>) -> Tensor<'b> + 'b>;

/// For each variable, the operands that it was made from.
#[derive(Default)]
pub(super) struct Tape<'b>(RefCell<Vec<Vec<(usize, Pullback<'b>)>>>);

/// A tensor on a tape.
#[derive(Clone)]
pub(super) struct Variable<'b, 't> {
    pub(super) tensor: Tensor<'b>,
    tape: &'t Tape<'b>,
    number: usize,
}

impl<'b> Tape<'b> {
    /// A variable that depends on no other.
    pub(super) fn variable(&self, tensor: Tensor<'b>) -> Variable<'b, '_> {
        self.record(tensor, Vec::new())
    }

    fn record(&self, tensor: Tensor<'b>, operands: Vec<(usize, Pullback<'b>)>) -> Variable<'b, '_> {
        self.0.borrow_mut().push(operands);
        Variable { tensor, tape: self, number: self.0.borrow().len() - 1 }
    }
}

impl<'b, 't> Variable<'b, 't> {
    /// The gradients of those `inputs` that this variable depends on, given its own.
    pub(super) fn gradients(&self, cotangent: Tensor<'b>, inputs: &[Self]) -> Vec<Value<'b>> {
        let tape = self.tape.0.borrow();
        let mut cotangents: Vec<Option<Tensor>> = vec![None; tape.len()];
        cotangents[self.number] = Some(cotangent);
        for (number, operands) in tape.iter().enumerate().rev() {
            let Some(own) = cotangents[number].clone() else { continue };
            for (operand, pullback) in operands {
                let share = pullback(&own);
                let sum = cotangents[*operand].as_ref().map_or(share.value, |earlier| earlier.value + share.value);
                cotangents[*operand] = Some(share.with(sum));
            }
        }
        inputs.iter().filter_map(|input| Some(cotangents[input.number].as_ref()?.value)).collect()
    }

    fn derive(&self, result: Tensor<'b>, pullback: impl Fn(&Tensor<'b>) -> Tensor<'b> + 'b) -> Self {
        self.tape.record(result, vec![(self.number, Box::new(pullback))])
    }

    /// An elementwise function whose value is `result`.
    fn map(&self, result: Value<'b>, pullback: impl Fn(Value<'b>) -> Value<'b> + 'b) -> Self {
        self.derive(self.tensor.with(result), move |g| g.with(pullback(g.value)))
    }

    /// Records that this variable, which was just derived from one operand, depends on `other` too.
    fn and_on(self, other: &Self, pullback: impl Fn(&Tensor<'b>) -> Tensor<'b> + 'b) -> Self {
        self.tape.0.borrow_mut()[self.number].push((other.number, Box::new(pullback)));
        self
    }

    pub(super) fn value(&self) -> Value<'b> {
        self.tensor.value
    }

    pub(super) fn convert(&self, ty: ElementType) -> Self {
        let own = self.tensor.ty();
        self.map(self.value().convert(ty), move |g| g.convert(own))
    }

    pub(super) fn scaled(&self, factor: f64) -> Self {
        self.map(self.value() * factor, move |g| g * factor)
    }

    /// Adds something that has no gradient.
    pub(super) fn shifted(&self, amount: Value<'b>) -> Self {
        self.map(self.value() + amount, |g| g)
    }

    pub(super) fn masked(&self, is_kept: Value<'b>, filler: f64) -> Self {
        self.map(is_kept.select(self.value(), filler), move |g| is_kept.select(g, 0))
    }

    pub(super) fn exp(&self) -> Self {
        let y = self.value().exp();
        self.map(y, move |g| g * y)
    }

    pub(super) fn tanh(&self) -> Self {
        let y = self.value().tanh();
        self.map(y, move |g| (g + g * y) * (y.full_like(1) - y))
    }

    pub(super) fn logistic(&self) -> Self {
        let y = self.value().logistic();
        self.map(y, move |g| g * (y * (y.full_like(1) - y)))
    }

    pub(super) fn rsqrt(&self) -> Self {
        let (x, y) = (self.value(), self.value().rsqrt());
        self.map(y, move |g| g * (y / x * -0.5))
    }

    pub(super) fn transposed(&self, axes: &str) -> Self {
        let own = self.tensor.axes.clone();
        self.derive(self.tensor.transposed(axes), move |g| g.transposed(&own))
    }

    fn spread(&self, other: &Self) -> Self {
        let own = self.tensor.axes.clone();
        if own.len() == other.tensor.axes.len() {
            return self.transposed(&other.tensor.axes);
        }
        self.derive(self.tensor.spread(&other.tensor), move |g| g.reduced(BinaryOp::Add, &own))
    }

    pub(super) fn sum(&self, axis: char) -> Self {
        let own = self.tensor.clone();
        self.derive(own.reduced(BinaryOp::Add, &own.axes.replace(axis, "")), move |g| g.spread(&own))
    }

    /// Less the maximum along `axis`, whose gradient is stopped.
    pub(super) fn less_maximum(&self, axis: char) -> Self {
        let maximum = self.tensor.reduced(BinaryOp::Maximum, &self.tensor.axes.replace(axis, ""));
        self.map(self.value() - maximum.spread(&self.tensor).value, |g| g)
    }

    /// Here and below, `other` may lack some axes.
    pub(super) fn plus(&self, other: &Self) -> Self {
        let other = other.spread(self);
        self.shifted(other.value()).and_on(&other, Tensor::clone)
    }

    pub(super) fn times(&self, other: &Self) -> Self {
        let other = other.spread(self);
        let (x, y) = (self.value(), other.value());
        self.map(x * y, move |g| g * y).and_on(&other, move |g| g.with(x * g.value))
    }

    pub(super) fn over(&self, other: &Self) -> Self {
        let (x, divisor) = (self.value(), other.tensor.clone());
        let y = divisor.spread(&self.tensor).value;
        self.map(x / y, move |g| g / y).and_on(other, move |g| {
            let inverse_square = divisor.with(divisor.value.full_like(1) / (divisor.value * divisor.value));
            let sum = g.with(g.value * inverse_square.spread(g).value * x).reduced(BinaryOp::Add, &divisor.axes);
            sum.with(-sum.value)
        })
    }

    pub(super) fn softmax(&self, axis: char) -> Self {
        let exponentials = self.less_maximum(axis).exp();
        exponentials.over(&exponentials.sum(axis))
    }

    pub(super) fn einsum(&self, other: &Self, axes: &str, ty: ElementType, algorithm: DotAlgorithm) -> Self {
        let pullback = |own: Tensor<'b>, factor: Tensor<'b>| {
            move |g: &Tensor<'b>| own.with(g.einsum(&factor, &own.axes, ty, algorithm).value.convert(own.ty()))
        };
        let (lhs, rhs) = (&self.tensor, &other.tensor);
        let product = self.derive(lhs.einsum(rhs, axes, ty, algorithm), pullback(lhs.clone(), rhs.clone()));
        product.and_on(other, pullback(rhs.clone(), lhs.clone()))
    }
}
