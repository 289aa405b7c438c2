//! Attention in the ways that people write it, and programs that only look like it.

use xlava_hlo::DotAlgorithm;
use xlava_shape::ElementType;

use super::Network;
use super::tape::Variable;

/// The multiply-adds in the scores, at most, which keeps the interpreter quick.
const MOST_WORK: usize = 400_000;

/// A filler for masked scores that every type has. A row that is masked throughout then gets equal weights.
const FAR_BELOW: f64 = -32768.0;

/// The axes are the batch, the key heads, the query heads in a group, the queries, the keys, and the depths of the keys
/// and of the values.
fn choose_extents(network: &mut Network) {
    loop {
        let depth = network.choose(&[8, 16, 24, 64]);
        network.extents = vec![
            ('b', network.choose(&[1, 1, 2])),
            ('h', network.choose(&[1, 2])),
            ('g', network.choose(&[1, 1, 2, 3])),
            ('q', network.choose(&[1, 3, 16, 33, 40, 70, 130])),
            ('k', network.choose(&[9, 32, 32, 50, 64, 70, 130, 130, 600])),
            ('d', depth),
        ];
        if network.extents.iter().map(|(_, extent)| extent).product::<usize>() <= MOST_WORK {
            let value_depth = network.choose(&[depth, depth, depth, 5, 32]);
            return network.extents.push(('e', value_depth));
        }
    }
}

pub(super) fn attention<'b, 't>(network: &mut Network<'b, 't>) -> Variable<'b, 't> {
    choose_extents(network);
    let scores = scores(network);
    let scores = masked(network, scores);
    if network.rarely() {
        network.results.push(scores.value());
    }

    let axes = network.choose(&["bkhe", "bhke", "bhek"]);
    let values = network.input(axes);
    let result_axes = network.choose(&["bqhge", "bhgqe"]);
    let ty = network.ty;
    let is_swapped = network.rng.bool();
    let apply = |weights: &Variable<'b, 't>| {
        let (weights, values) = (&weights.convert(ty), &values);
        let (lhs, rhs) = if is_swapped { (values, weights) } else { (weights, values) };
        lhs.einsum(rhs, result_axes, ty, DotAlgorithm::Unset)
    };
    if network.rarely() {
        let exponentials = scores.less_maximum('k').exp();
        return apply(&exponentials).over(&exponentials.sum('k').convert(ty));
    }
    let weights = if network.rng.u8(..4) == 0 { near_miss(network, &scores) } else { scores.softmax('k') };
    if network.rarely() {
        network.results.push(weights.value());
    }
    apply(&weights)
}

fn scores<'b, 't>(network: &mut Network<'b, 't>) -> Variable<'b, 't> {
    let axes = [network.choose(&["bqhgd", "bhgqd"]), network.choose(&["bkhd", "bhkd", "bhdk"])];
    let [queries, keys] = axes.map(|axes| network.input(axes));
    let scale = network.choose(&[1.0, 1.0, 1.0, -1.0]) / (queries.tensor.extent('d') as f64).sqrt();
    let scales_queries = network.rng.u8(..4) == 0;
    let queries = if scales_queries { queries.scaled(scale) } else { queries };

    let own_algorithm = match network.ty {
        ElementType::F16 => DotAlgorithm::F16F32,
        ElementType::BF16 => DotAlgorithm::Bf16F32,
        _ => DotAlgorithm::Unset,
    };
    let (wide, unset) = (network.wide, DotAlgorithm::Unset);
    let (ty, algorithm) = network.choose(&[(wide, own_algorithm), (wide, unset), (network.ty, unset)]);
    let scores = queries.einsum(&keys, network.choose(&["bhgqk", "bhqgk", "gbhqk", "bhgkq"]), ty, algorithm);
    let mut scores = if scales_queries { scores } else { scores.scaled(scale) };
    if network.rarely() {
        scores = scores.scaled(0.25).tanh().scaled(4.0);
    }
    if network.rarely() {
        let axes = network.choose(&["hgqk", "qk", "bk"]);
        scores = scores.plus(&network.input(axes).convert(ty));
    }
    if network.rng.bool() { scores.convert(wide) } else { scores }
}

fn masked<'b, 't>(network: &mut Network<'b, 't>, scores: Variable<'b, 't>) -> Variable<'b, 't> {
    let tensor = &scores.tensor;
    let cached = tensor.extent('k').saturating_sub(tensor.extent('q'));
    let (query, key) = (tensor.indices('q') + network.choose(&[0, cached]), tensor.indices('k'));
    let is_past = key.le(query);
    match network.rng.u8(..8) {
        0 | 1 => scores.masked(is_past, network.choose(&[FAR_BELOW, f64::NEG_INFINITY])),
        2 => scores.shifted(is_past.select(scores.value().full_like(0), FAR_BELOW)),
        3 => scores.masked(is_past & (query - key).lt(network.choose(&[1, 7, 40])), FAR_BELOW),
        4 => {
            let axes = network.choose(&["bk", "qk", "q"]);
            scores.masked(network.parameter(axes).spread(tensor).value.gt(-1), FAR_BELOW)
        }
        5 => scores.masked(key.ge(query), network.choose(&[FAR_BELOW, -1.0])),
        _ => scores,
    }
}

/// Weights that are not the softmax of the scores over the keys.
fn near_miss<'b, 't>(network: &mut Network<'b, 't>, scores: &Variable<'b, 't>) -> Variable<'b, 't> {
    let exponentials = scores.less_maximum('k').exp();
    let sums = exponentials.sum('k');
    match network.rng.u8(..7) {
        0 => scores.softmax(network.choose(&['q', 'q', 'g'])),
        1 => exponentials,
        2 => exponentials.over(&sums.shifted(sums.value().full_like(1))),
        3 => exponentials.over(&scores.scaled(0.5).less_maximum('k').exp().sum('k')),
        4 => scores.logistic(),
        5 => exponentials.times(&exponentials).over(&sums),
        _ => {
            let is_kept = network.parameter("qk").spread(&scores.tensor).value.gt(-1);
            exponentials.over(&sums).masked(is_kept, 0.0)
        }
    }
}
