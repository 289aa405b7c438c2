//! What small kernels become.

use insta::assert_snapshot;
use xlava_kernel::{Array, Element, Index, Kernel, Threads, Type};
use xlava_shape::{ArrayShape, ElementType};
use xlava_target::Target;

const THREADS: usize = 64;

/// The listing of one workgroup that runs `body`.
fn listing(body: impl FnOnce(&Kernel, Index)) -> String {
    let k = Kernel::new(&Target::named("amd-rdna3").unwrap());
    k.launch(1, Threads { count: THREADS, in_subgroups: false }, |_, thread| body(&k, thread));
    let listing = k.listing();
    k.finish().unwrap();
    listing
}

/// Copies 16 bytes of `ty` in each thread, through `change`.
fn copy(ty: ElementType, change: impl for<'k> Fn(&'k Kernel, &Index, Element<'k>) -> Element<'k>) -> String {
    listing(|k, thread| {
        let run = 16 / ty.byte_size();
        let shape = ArrayShape::new(ty, [THREADS * run]);
        let input = Array::input(k, 0, &shape);
        let elements = Vec::from_iter((0..run).map(|at| change(k, &thread, input.load(&(&thread * run + at)))));
        Array::output(k, 1, &shape).store(&(thread * run), &elements);
    })
}

#[test]
fn narrow_elements_are_moved_as_the_words_that_they_came_in() {
    let words = copy(ElementType::U32, |_, _, x| x);
    assert_snapshot!(words);
    for ty in [ElementType::S8, ElementType::U8, ElementType::F16, ElementType::BF16] {
        assert_eq!(copy(ty, |_, _, x| x), words, "{ty}");
    }
}

#[test]
fn padding_costs_one_select_a_word() {
    for ty in [ElementType::S8, ElementType::F16, ElementType::BF16] {
        let listing = copy(ty, |k, thread, x| Element::select(k.below(thread, 50), x, Element::zero(k, ty)));
        assert_eq!(listing.matches("select").count(), 4, "{listing}");
        assert!(!listing.contains(" or "), "{listing}");
    }
}

#[test]
fn f16_arithmetic_is_the_hardwares_where_that_is_exact() {
    let listing = listing(|k, thread| {
        let shape = ArrayShape::new(ElementType::F16, [2 * THREADS]);
        let [x, y] = [0, 1].map(|at| Array::input(k, 0, &shape).load(&(&thread * 2 + at)));
        let one = Element::constant(k, ElementType::F16, 0x3c00);
        Array::output(k, 1, &shape).store(&(thread * 2), &[x * y + one, x / y]);
    });
    assert_snapshot!(listing);
}

#[test]
fn an_exact_conversion_is_not_rounded() {
    let is_rounded = |from: ElementType| {
        let listing = listing(|k, thread| {
            let x = Array::input(k, 0, &ArrayShape::new(from, [THREADS])).load(&thread);
            k.output(1, 4, THREADS).store(&thread, &[x.convert(ElementType::BF16).value().to_bits()]);
        });
        listing.contains("0xffff0000")
    };
    assert_eq!([ElementType::S4, ElementType::S8, ElementType::U8].map(is_rounded), [false; 3]);
    assert_eq!([ElementType::S16, ElementType::F16].map(is_rounded), [true; 2]);
}

#[test]
fn prefetching_moves_reads_ahead_and_leaves_their_users() {
    let listing = listing(|k, thread| {
        let (input, shared) = (k.input(0, 4, 9 * THREADS), k.shared(Type::U32, THREADS));
        let sum = k.fold(8, k.constant(Type::U32, 0), |step, sum| {
            let work = || {
                let sum = sum + shared.load(&(Index::from(THREADS - 1) - &thread));
                k.barrier();
                sum
            };
            k.prefetching(work, |sum| {
                shared.store(&thread, input.load(&((step + 1) * THREADS + &thread)) ^ 1);
                k.barrier();
                sum
            })
        });
        k.output(1, 4, THREADS).store(&thread, &[sum]);
    });
    assert_snapshot!(listing);
}

#[test]
fn an_input_is_read_only_unless_a_store_may_reach_it_first() {
    let is_read_only = |output_lengths: &[usize], synchronizes: bool| {
        let listing = listing(|k, thread| {
            let value = k.input(0, 4, THREADS).load(&thread);
            for (number, &length) in output_lengths.iter().enumerate() {
                k.output(1 + number, 4, length).store(&thread, &[value]);
            }
            if synchronizes {
                k.synchronize();
            }
        });
        listing.contains("read_only")
    };
    assert!(is_read_only(&[THREADS], false));
    assert!(is_read_only(&[2 * THREADS, 2 * THREADS], false));
    assert!(!is_read_only(&[2 * THREADS, THREADS], false));
    assert!(!is_read_only(&[THREADS], true));
}

#[test]
fn a_phone_converts_f16_by_integers_unless_it_can_be_asked_to_keep_subnormals() {
    let doubling = |target: &Target| {
        let k = Kernel::new(target);
        k.launch(1, Threads { count: THREADS, in_subgroups: false }, |_, thread| {
            let shape = ArrayShape::new(ElementType::F16, [THREADS]);
            let x = Array::input(&k, 0, &shape).load(&thread);
            Array::output(&k, 1, &shape).store(&thread, &[x + x]);
        });
        k.finish().unwrap()
    };
    let mut phone = Target::named("mobile").unwrap();
    let by_integers = doubling(&phone);
    phone.features.float16 = true;
    assert!(doubling(&phone).spirv == by_integers.spirv);

    phone.features = Target::named("amd-rdna3").unwrap().features;
    let needs = doubling(&phone).features;
    assert!(needs.preserve_subnormals16 && needs.round_to_even16);
}
