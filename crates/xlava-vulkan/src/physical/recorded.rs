//! What is chosen for real devices, from their descriptions in `recorded.txt`.

mod parse;

use super::*;
use parse::device;

const RADV: [&str; 4] = ["navi21", "navi31", "gfx1201", "strix1"];
const OTHERS: [&str; 6] = ["ampere", "turing", "adreno740", "m1-linux", "m1-moltenvk", "rdna2-windows"];

#[test]
fn each_named_target_asks_for_no_more_than_the_devices_that_it_names_have() {
    let named: [(&str, &[&str]); 8] = [
        ("portable", &[&RADV[..], &OTHERS].concat()),
        ("amd", &RADV),
        ("amd", &["rdna2-windows"]),
        ("amd-rdna3", &["navi31", "strix1", "gfx1201"]),
        ("amd-rdna4", &["gfx1201"]),
        ("nvidia", &["ampere", "turing"]),
        ("apple", &["m1-linux", "m1-moltenvk"]),
        ("mobile", &["adreno740"]),
    ];
    for (name, devices) in named {
        let Target { features, limits, .. } = Target::named(name).unwrap();
        for &chip in devices {
            let report = device(chip);
            let own = report.target();
            let mut lacks = Vec::from_iter(report.missing());
            lacks.extend(features.missing_from(&own.features));
            assert_eq!(lacks, [""; 0], "{name} on {chip}");
            assert_eq!(report.lacks_workgroup([limits.workgroup_size, 1, 1], limits.subgroup_size), None, "{chip}");
            assert!(limits.subgroup_size.is_none_or(|size| report.offers_subgroup_size(size)), "{name} on {chip}");
            assert!(limits.shared_memory_bytes <= own.limits.shared_memory_bytes, "{name} on {chip}");
            assert!(limits.allocation_bytes <= own.limits.allocation_bytes, "{name} on {chip}");
        }
    }
}

#[test]
fn data_leaves_the_local_heap_only_on_an_integrated_gpu() {
    // The heaps for data, and their MiB.
    let expected: [(&str, &[u32], u64); 6] = [
        ("navi21", &[0], 16_128),
        ("navi31", &[1], 24_560),
        ("ampere", &[0], 3072),
        ("strix1", &[1, 0], 10_824 + 5412),
        ("m1-moltenvk", &[0], 16_384),
        ("rdna2-windows", &[0, 1], 256 + 7936),
    ];
    for (chip, heaps, mib) in expected {
        let report = device(chip);
        let types = placement::memory_types(&report.memory, report.kind(), !0, Purpose::Data);
        let chosen = Vec::from_iter(types.iter().map(|&index| report.memory.memory_types[index].heap_index));
        assert_eq!(chosen, heaps, "{chip}");
        assert!((report.data_budget() >> 20).abs_diff(mib * 9 / 10) <= 1, "{chip}");
    }
}

#[test]
fn amds_own_driver_is_believed_about_matrices_from_rdna3_on() {
    let has_matrices =
        |report: Report| report.matrices != MatrixUnits::default() && report.target().tuning.uses_matrices;
    assert!(!has_matrices(device("rdna2-windows")));
    let mut rdna3 = device("navi31");
    rdna3.properties12.driver_id = vk::DriverId::AMD_PROPRIETARY;
    assert!(!rdna3.emulates_matrices() && has_matrices(rdna3));
}

#[test]
fn the_workarounds_for_metal_go_with_the_driver() {
    let mut radeon_mac = device("m1-moltenvk");
    radeon_mac.properties.vendor_id = 0x1002;
    let choices = [device("m1-moltenvk"), device("m1-linux"), radeon_mac].map(|report| {
        let Target { quirks, limits, .. } = report.target();
        (report.family(), quirks.translates_to_metal, quirks.frees_need_idle_queue, limits.subgroup_size)
    });
    let expected = [
        (Family::Apple, true, true, Some(32)),
        (Family::Apple, false, false, Some(32)),
        (Family::Amd, true, true, None),
    ];
    assert_eq!(choices, expected);
}

#[test]
fn moltenvk_with_fast_maths_is_refused() {
    let mut report = device("m1-moltenvk");
    report.properties.driver_version = 10_300;
    assert_eq!(report.missing(), ["MoltenVK 1.4"]);
}

#[test]
fn copies_go_to_a_copy_engine_or_else_to_a_second_queue() {
    let expected = [
        ("rdna2-windows", 1, Some((2, 0))),
        ("navi31", 1, Some((1, 1))),
        ("ampere", 0, None),
        ("adreno740", 0, None),
        ("m1-moltenvk", 0, None),
    ];
    for (chip, compute, transfer) in expected {
        let report = device(chip);
        assert_eq!((report.queue_family(), report.transfer_queue()), (Some(compute), transfer), "{chip}");
    }
}

#[test]
fn every_gpu_splits_long_dispatches_and_an_integrated_one_sooner() {
    assert!(RADV.iter().chain(&OTHERS).all(|chip| device(chip).target().tuning.smallest_part.is_some()));
    let budget = |chip| device(chip).target().tuning.work_per_submission;
    assert!(budget("adreno740") < budget("strix1") && budget("strix1") < budget("navi31"));
}
