//! Stacks of the other layers of a neural network.

use xlava_hlo::DotAlgorithm;

use super::Network;
use super::tape::Variable;

const EXTENTS: [usize; 8] = [1, 3, 8, 17, 32, 48, 100, 136];

/// The axes are the rows, and two kinds of features that products pass between.
pub(super) fn layers<'b, 't>(network: &mut Network<'b, 't>) -> Variable<'b, 't> {
    network.extents = "rxy".chars().map(|axis| (axis, network.choose(&EXTENTS))).collect();
    let mut x = network.input("rx");
    for _ in 0..network.rng.usize(2..6) {
        x = layer(network, &x);
        if network.rarely() {
            network.results.push(x.value());
        }
    }
    x
}

fn layer<'b, 't>(network: &mut Network<'b, 't>, x: &Variable<'b, 't>) -> Variable<'b, 't> {
    let (own, other) = if x.tensor.axes.contains('x') { ('x', 'y') } else { ('y', 'x') };
    let (ty, axis) = (network.ty, network.choose(&[own, own, 'r']));
    match network.rng.u8(..8) {
        0..3 => {
            let axes = network.choose(&["xy", "yx"]);
            let product = x.einsum(&network.input(axes), &format!("r{other}"), ty, DotAlgorithm::Unset);
            product.scaled(1.0 / (x.tensor.extent(own) as f64).sqrt())
        }
        3 => x.plus(&network.input(&axis.to_string())).tanh(),
        4 => x.times(&x.logistic()).plus(x),
        5 => x.softmax(axis).scaled(4.0),
        6 => {
            let x = x.convert(network.wide);
            let mean_square = x.times(&x).sum(axis).scaled(1.0 / x.tensor.extent(axis) as f64);
            x.times(&mean_square.shifted(mean_square.value().full_like(0.125)).rsqrt()).convert(ty)
        }
        _ => x.transposed(&String::from_iter(x.tensor.axes.chars().rev())),
    }
}
