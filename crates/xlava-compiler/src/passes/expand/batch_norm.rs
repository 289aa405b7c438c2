//! Batch normalisation and its gradient, as sums and elementwise ops.

use xlava_hlo::{BatchNorm, Value, other_dims};

use super::working_type;

pub(super) fn training<'b>(options: BatchNorm, operands: &[Value<'b>]) -> Vec<Value<'b>> {
    widened(options, operands, |batch, [x, scale, offset]| {
        // Centring first costs a second pass, but the mean of squares less the squared mean would cancel.
        let mean = batch.sum(x) / batch.count();
        let centred = x - batch.spread(mean);
        let variance = batch.sum(centred * centred) / batch.count();
        vec![centred * batch.spread(scale * batch.precision(variance)) + batch.spread(offset), mean, variance]
    })
}

pub(super) fn inference<'b>(options: BatchNorm, operands: &[Value<'b>]) -> Vec<Value<'b>> {
    widened(options, operands, |batch, [x, scale, offset, mean, variance]| {
        vec![(x - batch.spread(mean)) * batch.spread(scale * batch.precision(variance)) + batch.spread(offset)]
    })
}

pub(super) fn gradient<'b>(options: BatchNorm, operands: &[Value<'b>]) -> Vec<Value<'b>> {
    widened(options, operands, |batch, [x, scale, mean, variance, gradient]| {
        let precision = batch.precision(variance);
        let normal = (x - batch.spread(mean)) * batch.spread(precision);
        let (of_scale, of_offset) = (batch.sum(gradient * normal), batch.sum(gradient));
        let through_statistics =
            batch.spread(of_offset / batch.count()) + normal * batch.spread(of_scale / batch.count());
        vec![batch.spread(scale * precision) * (gradient - through_statistics), of_scale, of_offset]
    })
}

fn widened<'b, const N: usize>(
    options: BatchNorm,
    operands: &[Value<'b>],
    compute: impl FnOnce(Batch, [Value<'b>; N]) -> Vec<Value<'b>>,
) -> Vec<Value<'b>> {
    let ty = operands[0].element_type();
    let wide = std::array::from_fn(|position| operands[position].convert(working_type(ty)));
    compute(Batch { options, dims: operands[0].dims() }, wide).into_iter().map(|result| result.convert(ty)).collect()
}

/// Moves between the whole array and vectors with one element for each feature.
struct Batch {
    options: BatchNorm,
    dims: Vec<usize>,
}

impl Batch {
    fn averaged(&self) -> Vec<usize> {
        other_dims(self.dims.len(), &[&[self.options.feature_index]])
    }

    fn count(&self) -> usize {
        self.averaged().iter().map(|&dim| self.dims[dim]).product()
    }

    fn sum<'b>(&self, x: Value<'b>) -> Value<'b> {
        x.sum(self.averaged())
    }

    fn spread<'b>(&self, features: Value<'b>) -> Value<'b> {
        features.broadcast(&self.dims, [self.options.feature_index])
    }

    /// The reciprocal of the standard deviation.
    fn precision<'b>(&self, variance: Value<'b>) -> Value<'b> {
        (variance + f64::from(self.options.epsilon())).rsqrt()
    }
}
