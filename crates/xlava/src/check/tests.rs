use super::cases::Coverage;
use super::*;

fn case(name: &str) -> Case {
    cases::all().find(|case| case.name == name).unwrap()
}

/// Turns each float multiplication into an addition, as a faulty driver might.
fn break_kernel(spirv: &[u32]) -> Vec<u32> {
    const HEADER_WORDS: usize = 5;
    const OP_F_ADD: u32 = 129;
    const OP_F_MUL: u32 = 133;
    let (mut words, mut at) = (spirv.to_vec(), HEADER_WORDS);
    while at < words.len() {
        if words[at] & 0xffff == OP_F_MUL {
            words[at] = words[at] - OP_F_MUL + OP_F_ADD;
        }
        at += words[at] as usize >> 16;
    }
    words
}

#[test]
fn a_broken_kernel_is_caught_and_named_with_its_plan() {
    let (client, options) = (Client::new().unwrap(), Options::default());
    let mut checker = Checker::new(&client, &options);
    let module = Module::parse(&case("softmax/f32").text).unwrap();
    let reference = Reference::new(&module).unwrap();
    let mut variants = variants::of(&module, Coverage::EveryPlan, client.target(), &Default::default());

    checker.check_variant("softmax/f32", variants.remove(0), &reference);
    assert!(checker.report.passed(), "{}", checker.report);

    let mut broken = variants.pop().unwrap();
    let (schedule, plan) = (broken.schedule.clone(), broken.plans[0].clone());
    for kernel in &mut broken.program.as_mut().unwrap().kernels {
        kernel.spirv = break_kernel(&kernel.spirv).into();
    }
    checker.check_variant("softmax/f32", broken, &reference);

    assert!(!checker.report.passed());
    let text = checker.report.to_string();
    assert!(text.contains(&format!("FAILED softmax/f32, {schedule}\n  result 0")), "{text}");
    assert!(text.contains(&format!("plan: {plan}")), "{text}");
    assert!(text.ends_with("runs 2, failures 1"), "{text}");
    let json: serde_json::Value = serde_json::from_str(&checker.report.to_json()).unwrap();
    assert_eq!(json["passed"], false);
    assert_eq!(json["failures"][0]["plans"][0], plan);
}

#[test]
fn every_program_is_valid() {
    for case in cases::all() {
        assert_eq!(Module::parse(&case.text).err().map(|error| error.to_string()), None, "{}", case.name);
    }
}

#[test]
fn the_programs_reach_the_kernels_that_they_are_named_for() {
    let target = Target::named("amd-rdna4").unwrap();
    for (program, kernel) in [("gemm", "gemm"), ("matrix_vector", "gemv"), ("attention", "attention")] {
        for ty in ["f32", "f16", "bf16"] {
            let module = Module::parse(&case(&format!("{program}/{ty}")).text).unwrap();
            let variants = variants::of(&module, Coverage::Default, &target, &Default::default());
            let plans = &variants[0].plans;
            assert!(plans.iter().any(|plan| plan.contains(kernel)), "{program}/{ty}: {plans:?}");
            if program == "gemm" {
                let has_fallback = variants.iter().any(|variant| variant.schedule == "without matrices");
                assert_eq!(has_fallback, ty != "f32", "{ty}");
            }
        }
    }
}
