//! The ops on arrays that have no region.

use xlava_hlo::*;
use xlava_shape::{ArrayShape, ElementType, Literal, Shape};

use super::dot_algorithm::dot_algorithm;
use super::{Scope, Site, Values, array, exact};
use crate::error::{Result, ensure, invalid, unsupported};
use crate::mlir::Attribute;

impl<'b> Scope<'b, '_> {
    /// StableHLO's broadcast, which also stretches dimensions of size one.
    pub(super) fn broadcast(&self, x: Value<'b>, dimensions: &[usize], dims: &[usize]) -> Result<Value<'b>> {
        let from = array(x)?;
        ensure!(dimensions.len() == from.rank(), "{from} needs {} dimensions, but has {dimensions:?}", from.rank());
        let is_kept = |&(size, &dim): &(usize, &usize)| size != 1 || dims.get(dim).is_none_or(|&to| to == 1);
        let (sizes, dimensions): (Vec<_>, Vec<_>) = from.dims().iter().copied().zip(dimensions).filter(is_kept).unzip();
        let x = if sizes.len() == from.rank() { x } else { x.reshape(sizes) };
        self.op_as(Op::Broadcast { dimensions }, &[x], ArrayShape::try_new(from.element_type(), dims)?)
    }

    /// An array with the dimensions of `like`, for which `x` may be a scalar.
    fn spread(&self, x: Value<'b>, like: Value<'b>) -> Result<Value<'b>> {
        let like = array(like)?;
        if array(x)?.is_scalar() && !like.is_scalar() { self.broadcast(x, &[], like.dims()) } else { Ok(x) }
    }

    pub(super) fn convert(&self, x: Value<'b>, to: ElementType) -> Result<Value<'b>> {
        array(x).map(|_| x.convert(to))
    }

    fn slice(&self, x: Value<'b>, [starts, limits, strides]: [Vec<usize>; 3]) -> Result<Value<'b>> {
        ensure!(starts.len() == limits.len() && starts.len() == strides.len(), "the lists differ in length");
        let dim = |dim: usize| SliceDim { start: starts[dim], limit: limits[dim], stride: strides[dim] };
        self.op(Op::Slice((0..starts.len()).map(dim).collect()), &[x])
    }

    fn pad(&self, operands: &[Value<'b>], low: &[i64], high: &[i64], interior: &[usize]) -> Result<Value<'b>> {
        ensure!(low.len() == high.len() && low.len() == interior.len(), "the lists differ in length");
        let dim = |dim: usize| PadDim { low: low[dim], high: high[dim], interior: interior[dim] };
        self.op(Op::Pad((0..low.len()).map(dim).collect()), operands)
    }
}

impl<'b> Site<'_, 'b, '_> {
    /// An op with one result.
    pub(super) fn single(self, name: &str) -> Result<Value<'b>> {
        let (it, x) = (self.attributes(), self.x);
        let op = match name {
            "constant" => return self.constant(),
            "convert" => return self.convert(self.operands::<1>()?[0], self.result_element()?),
            "select" => {
                let [predicate, on_true, on_false] = self.operands()?;
                return self.op(Op::Select, &[self.spread(predicate, on_true)?, on_true, on_false]);
            }
            "clamp" => {
                let [min, x, max] = self.operands()?;
                return self.op(Op::Clamp, &[self.spread(min, x)?, x, self.spread(max, x)?]);
            }
            "compare" => self.compare()?,
            "fma" | "exp2" | "log2" => return exact::lower(name, x),
            "reduce_precision" => Op::ReducePrecision {
                exponent_bits: it.integer("exponent_bits")?,
                mantissa_bits: it.integer("mantissa_bits")?,
            },
            "dot" | "dot_general" => return self.product(self.dot()?, x),
            "convolution" | "dynamic_conv" => return self.convolution(),
            "fft" => Op::Fft { kind: it.keyword("fft_type", FftKind::from_name)?, lengths: it.integers("fft_length")? },
            "cholesky" => Op::Cholesky { lower: it.flag("lower")? },
            "triangular_solve" => Op::TriangularSolve(TriangularSolve {
                left_side: it.flag("left_side")?,
                lower: it.flag("lower")?,
                unit_diagonal: it.flag("unit_diagonal")?,
                transpose_a: it.keyword("transpose_a", Transposition::from_name)?,
            }),
            "rng" => {
                let [a, b, dims] = self.operands()?;
                let lookup = |name: &str| Distribution::from_name(&format!("rng_{}", name.to_lowercase()));
                let shape = self.result_with(self.known_integers(dims)?)?;
                return self.op_as(Op::Rng(it.keyword("rng_distribution", lookup)?), &[a, b], shape);
            }
            "tuple" => Op::Tuple,
            "get_tuple_element" => Op::GetTupleElement(it.integer("index")?),
            "after_all" | "create_token" => Op::AfterAll,
            "replica_id" => Op::ReplicaId,
            "partition_id" => Op::PartitionId,
            _ => {
                let name = name.replace('_', "-");
                match UnaryOp::from_name(&name).map(Op::from).or(BinaryOp::from_name(&name).map(Op::from)) {
                    Some(op) => op,
                    None => return self.movement(),
                }
            }
        };
        self.op(op, x)
    }

    /// An op that only arranges elements. Most have a second form, with operands in place of attributes.
    fn movement(self) -> Result<Value<'b>> {
        let (it, x) = (self.attributes(), self.x);
        let declared = || self.result(0)?.array();
        match &*self.operation.name {
            "iota" => self.op_as(Op::Iota { dimension: it.integer("iota_dimension")? }, x, declared()?),
            "dynamic_iota" => {
                let shape = self.result_with(self.known_integers(self.operands::<1>()?[0])?)?;
                self.op_as(Op::Iota { dimension: it.integer("iota_dimension")? }, &[], shape)
            }
            "reshape" => self.op_as(Op::Reshape, x, declared()?),
            "dynamic_reshape" => {
                let [x, dims] = self.operands()?;
                self.op_as(Op::Reshape, &[x], self.result_with(self.known_integers(dims)?)?)
            }
            "broadcast" => {
                let ([x], added) = (self.operands()?, it.integers("broadcast_sizes")?);
                let dims = [&added, array(x)?.dims()].concat();
                self.broadcast(x, &Vec::from_iter(added.len()..dims.len()), &dims)
            }
            "broadcast_in_dim" => {
                self.broadcast(self.operands::<1>()?[0], &it.integers("broadcast_dimensions")?, declared()?.dims())
            }
            "dynamic_broadcast_in_dim" => {
                let [x, dims] = self.operands()?;
                self.broadcast(x, &it.integers("broadcast_dimensions")?, &self.known_integers(dims)?)
            }
            "slice" => {
                let lists = [it.integers("start_indices")?, it.integers("limit_indices")?, it.integers("strides")?];
                self.slice(self.operands::<1>()?[0], lists)
            }
            "real_dynamic_slice" => self.real_dynamic_slice(),
            "pad" => {
                let (low, high) = (it.integers("edge_padding_low")?, it.integers("edge_padding_high")?);
                self.pad(x, &low, &high, &it.integers("interior_padding")?)
            }
            "dynamic_pad" => {
                let [x, value, low, high, interior] = self.operands()?;
                let (low, high) = (self.known_integers(low)?, self.known_integers(high)?);
                self.pad(&[x, value], &low, &high, &self.known_integers(interior)?)
            }
            "gather" => self.op(self.gather(it.integers("slice_sizes")?)?, x),
            "dynamic_gather" => {
                let [x, indices, sizes] = self.operands()?;
                self.op(self.gather(self.known_integers(sizes)?)?, &[x, indices])
            }
            "get_dimension_size" => {
                let ([x], dimension) = (self.operands()?, it.integer::<usize>("dimension")?);
                let size = array(x)?.dims().get(dimension).and_then(|&size| i32::try_from(size).ok());
                let missing = || invalid(format_args!("{} has no dimension {dimension} that fits s32", x.shape()));
                Ok(self.b.constant(size.ok_or_else(missing)?))
            }
            "bitcast_convert" => {
                let [x] = self.operands()?;
                array(x).and(self.result_element()).map(|to| x.bitcast_convert(to))
            }
            "transpose" => self.op(Op::Transpose { permutation: it.integers("permutation")? }, x),
            "reverse" => self.op(Op::Reverse { dimensions: it.integers("dimensions")? }, x),
            "concatenate" => self.op(Op::Concatenate { dimension: it.integer("dimension")? }, x),
            "dynamic_slice" => self.op(Op::DynamicSlice { sizes: it.integers("slice_sizes")? }, x),
            "dynamic_update_slice" => self.op(Op::DynamicUpdateSlice, x),
            _ => Err(unsupported("this op")),
        }
    }

    /// An array whose elements are all the same stays a broadcast, so that it takes no memory here.
    pub(super) fn constant(self) -> Result<Value<'b>> {
        self.result(0)?.check_supported()?;
        let dense = self.attributes().required("value", Attribute::to_dense)?;
        let values = self.b.constant(dense.values.clone());
        if *dense.values.shape() == dense.shape { Ok(values) } else { self.broadcast(values, &[], dense.shape.dims()) }
    }

    fn compare(self) -> Result<Op> {
        let it = self.attributes();
        let is_float = array(self.operands::<2>()?[0])?.element_type().is_float();
        let total_order = is_float && it.optional("compare_type", Attribute::as_str)? == Some("TOTALORDER");
        Ok(Op::Compare { direction: it.keyword("comparison_direction", Direction::from_name)?, total_order })
    }

    pub(super) fn precision(self) -> Result<[Precision; 2]> {
        let listed = self.attributes().array("precision_config")?;
        let [lhs, rhs] = [0, 1].map(|side| {
            let name = listed.get(side).map_or(Some("default"), Attribute::as_str).unwrap_or("?");
            Precision::from_name(&format!("{name:.20}").to_lowercase())
                .ok_or_else(|| unsupported(format_args!("the precision `{name:.20}`")))
        });
        Ok([lhs?, rhs?])
    }

    fn dot(self) -> Result<Op> {
        let it = self.attributes();
        let mut dot = Dot {
            lhs_batch: it.integers("lhs_batching_dimensions")?,
            rhs_batch: it.integers("rhs_batching_dimensions")?,
            lhs_contracting: it.integers("lhs_contracting_dimensions")?,
            rhs_contracting: it.integers("rhs_contracting_dimensions")?,
            precision: self.precision()?,
            algorithm: dot_algorithm(it)?,
            ..Dot::default()
        };
        if &*self.operation.name == "dot" {
            dot.lhs_contracting = vec![array(self.operands::<2>()?[0])?.rank().saturating_sub(1)];
            dot.rhs_contracting = vec![0];
        }
        Ok(Op::Dot(Box::new(dot)))
    }

    /// A dot or a convolution, which takes its element type from its result.
    pub(super) fn product(self, op: Op, operands: &[Value<'b>]) -> Result<Value<'b>> {
        let shapes: Vec<_> = operands.iter().map(|x| x.shape()).collect();
        let inferred = self.b.module().infer(&op, &shapes.iter().collect::<Vec<_>>(), None)?;
        self.op_as(op, operands, self.result_with(inferred.as_array().map_or(&[][..], ArrayShape::dims))?)
    }

    fn gather(self, slice_sizes: Vec<usize>) -> Result<Op> {
        let it = self.attributes();
        Ok(Op::Gather(Box::new(Gather {
            offset_dims: it.integers("offset_dims")?,
            collapsed_slice_dims: it.integers("collapsed_slice_dims")?,
            start_index_map: it.integers("start_index_map")?,
            operand_batching_dims: it.integers("operand_batching_dims")?,
            start_indices_batching_dims: it.integers("start_indices_batching_dims")?,
            index_vector_dim: it.integer_or("index_vector_dim", 0)?,
            slice_sizes,
            indices_are_sorted: it.flag("indices_are_sorted")?,
            ..Gather::default()
        })))
    }

    /// JAX also uses this for a slice at a place that is only known in the run, with `starts + sizes` as its limits.
    fn real_dynamic_slice(self) -> Result<Value<'b>> {
        let [x, starts, limits, strides] = self.operands()?;
        let strides = self.known_integers(strides)?;
        match (limits.op(), &limits.operands()[..]) {
            (Op::Binary(BinaryOp::Add), &[base, sizes]) if base.id() == starts.id() && self.known(starts).is_none() => {
                ensure!(array(starts)?.dims() == [strides.len()], "there must be a start for each stride");
                ensure!(strides.iter().all(|&stride| stride == 1), "a slice with unknown starts cannot have strides");
                let starts = (0..strides.len()).map(|dim| starts.slice_in(0, dim..dim + 1).reshape([]));
                let operands: Values<'b> = [x].into_iter().chain(starts).collect();
                self.op(Op::DynamicSlice { sizes: self.known_integers(sizes)? }, &operands)
            }
            _ => self.slice(x, [self.known_integers(starts)?, self.known_integers(limits)?, strides]),
        }
    }

    pub(super) fn batch_norm(self, name: &str) -> Result<Values<'b>> {
        let it = self.attributes();
        let epsilon = it.required("epsilon", |it| if let Attribute::Float(it, _) = *it { Some(it) } else { None })?;
        let options = BatchNorm::new(epsilon as f32, it.integer("feature_index")?);
        let op = match name {
            "batch_norm_training" => Op::BatchNormTraining(options),
            "batch_norm_inference" => Op::BatchNormInference(options),
            _ => Op::BatchNormGrad(options),
        };
        Ok(self.op(op, self.x)?.elements())
    }

    pub(super) fn bit_generator(self, state: Value<'b>, bits: ArrayShape) -> Result<Values<'b>> {
        let lookup = |name: &str| RngAlgorithm::from_name(&format!("rng_{}", name.to_lowercase()));
        let op = Op::RngBitGenerator(self.attributes().keyword("rng_algorithm", lookup)?);
        Ok(self.op_as(op, &[state], Shape::tuple([state.shape(), bits.into()]))?.elements())
    }

    /// The result of an op that has nothing to compute from.
    pub(super) fn zeros(self) -> Result<Value<'b>> {
        let shape = self.result(0)?.array()?;
        let zero = self.b.constant(Literal::zeros(ArrayShape::scalar(shape.element_type())));
        self.broadcast(zero, &[], shape.dims())
    }
}
