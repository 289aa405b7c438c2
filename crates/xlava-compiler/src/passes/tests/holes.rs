//! Windows over dilated inputs, with random attributes.

use xlava_hlo::{BinaryOp, Builder, Convolution, Module, Op, PadDim, Value, WindowDim};
use xlava_shape::ArrayShape;
use xlava_shape::ElementType::{F32, S32};

use super::transformed;
use crate::analysis::{Reduction, count};
use crate::passes::{Routines, expand, optimize};

fn simplify(module: &mut Module) {
    expand(module, Routines::NONE).unwrap();
    optimize(module);
}

/// The terms in all reductions and products of a program.
fn work(module: &Module) -> usize {
    let reductions = module.entry().instructions().iter().filter_map(|it| Reduction::of(module.entry(), it));
    reductions.map(|it| count(&it.terms) * it.instruction.array().element_count()).sum()
}

fn random_window(rng: &mut fastrand::Rng, extent: usize) -> WindowDim {
    let mut choose = |choices: &[usize]| choices[rng.usize(..choices.len())];
    let (size, stride) = (choose(&[1, 2, 2, 3, 4, 6]), choose(&[1, 1, 1, 1, 2, 3]));
    let (base_dilation, window_dilation) = (choose(&[1, 2, 2, 3, 4]), choose(&[1, 1, 1, 2, 3]));
    let padding_low = rng.i64(-2..8);
    let padding_high = rng.i64(-2..6).max(-padding_low - ((extent - 1) * base_dilation) as i64);
    WindowDim { padding_low, padding_high, base_dilation, window_dilation, ..WindowDim::new(size, stride) }
}

/// A parameter that has `sizes[i]` elements along a random axis, and those axes.
fn shuffled<'b>(b: &'b Builder, rng: &mut fastrand::Rng, sizes: &[usize]) -> (Value<'b>, Vec<usize>) {
    let (mut axes, mut dims) = (Vec::from_iter(0..sizes.len()), sizes.to_vec());
    rng.shuffle(&mut axes);
    axes.iter().zip(sizes).for_each(|(&axis, &size)| dims[axis] = size);
    (b.parameter(ArrayShape::new(S32, dims)), axes)
}

#[test]
fn transposed_convolutions_keep_their_results() {
    for seed in 0..150 {
        let rng = &mut fastrand::Rng::with_seed(seed);
        let extents = Vec::from_iter((0..rng.usize(1..3)).map(|_| rng.usize(1..4)));
        let window =
            Vec::from_iter(extents.iter().map(|&it| WindowDim { reversed: rng.bool(), ..random_window(rng, it) }));
        let (feature_group_count, batch_group_count) = rng.choice([(1, 1), (2, 1), (1, 2)]).unwrap();
        let image = [vec![batch_group_count, 8 * feature_group_count], extents].concat();
        let outputs = rng.usize(1..3) * feature_group_count * batch_group_count;
        let filter = [vec![outputs, 8], window.iter().map(|dim| dim.size).collect()].concat();
        let mut output = Vec::from_iter(0..image.len());
        rng.shuffle(&mut output);
        let module = Module::build("test", |b| {
            let ((x, input), (w, kernel)) = (shuffled(b, rng, &image), shuffled(b, rng, &filter));
            let convolution = Convolution {
                input_batch: input[0],
                input_feature: input[1],
                input_spatial: input[2..].to_vec(),
                kernel_output_feature: kernel[0],
                kernel_input_feature: kernel[1],
                kernel_spatial: kernel[2..].to_vec(),
                output_batch: output[0],
                output_feature: output[1],
                output_spatial: output[2..].to_vec(),
                feature_group_count,
                batch_group_count,
                ..Convolution::new(window)
            };
            x.convolve(w, convolution)
        });
        transformed(&module.unwrap(), simplify);
    }
}

#[test]
fn a_transposed_convolution_multiplies_each_element_by_about_each_weight() {
    // Taps, stride and dilation of the convolution whose gradient it is.
    for (size, base_dilation, window_dilation) in [(1, 4, 1), (2, 4, 1), (8, 8, 1), (8, 4, 1), (11, 4, 1), (3, 4, 2)] {
        let padding = ((size - 1) * window_dilation) as i64;
        let plain = WindowDim::new(size, 1);
        let window = WindowDim { padding_low: padding, padding_high: padding, base_dilation, window_dilation, ..plain };
        let module = Module::build("test", |b| {
            let [x, w] = [[1, 8, 30], [16, 8, size]].map(|dims| b.parameter(ArrayShape::new(S32, dims)));
            x.convolve(w, Convolution::new(vec![window]))
        });
        let (work, products) = (work(&transformed(&module.unwrap(), simplify)), 30 * 8 * 16 * size);
        assert!(2 * work <= 3 * products, "{work} terms for {products} products: {window:?}");
    }
}

#[test]
fn windows_over_a_pad_keep_their_results() {
    for seed in 0..300 {
        let rng = &mut fastrand::Rng::with_seed(seed);
        let (op, fillers) =
            rng.choice([(BinaryOp::Add, [0.0, -0.0, 1.0]), (BinaryOp::Maximum, [-9.0, 1.0, 2.0])]).unwrap();
        let [filler, init] = [(); 2].map(|()| fillers[rng.choice([0, 0, 0, 1, 2]).unwrap()]);
        let module = Module::build("test", |b| {
            let x = b.parameter(ArrayShape::new(F32, [rng.usize(1..6)]));
            let low = rng.i64(-1..5);
            let padded = x.pad(filler, [PadDim { low, high: rng.i64(-1..5).max(-low), interior: rng.usize(..4) }]);
            let window = random_window(rng, padded.dims()[0]);
            let window = WindowDim { padding_high: window.padding_high.max(2), base_dilation: 1, ..window };
            padded.reduce_window(init, [window], |a, b| a.binary(op, b))
        });
        transformed(&module.unwrap(), simplify);
    }
}

#[test]
fn the_gradient_of_average_pooling_reads_one_element() {
    for (extent, interior) in [(3, 7), (1, 0)] {
        let module = Module::build("test", |b| {
            let padded = b.parameter(ArrayShape::new(F32, [extent])).pad(0, [PadDim { low: 7, high: 7, interior }]);
            padded.reduce_window(0, [WindowDim::new(8, 1)], |a, b| a + b)
        });
        let module = transformed(&module.unwrap(), simplify);
        assert!(module.entry().instructions().iter().all(|it| !matches!(it.op, Op::Pad(_))));
        assert_eq!(work(&module), 8 * extent);
    }
}
