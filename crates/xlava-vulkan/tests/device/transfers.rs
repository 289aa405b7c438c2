use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::sync::{Arc, mpsc};

use xlava_vulkan::{Error, ErrorKind, Fault, Options};

use crate::open;

/// Random copies and fills at any offset, against the same on a vector.
fn agrees_with_the_host(options: Options) {
    const SIZE: usize = 20_000;
    let device = open(options.guards(true));
    let (stream, buffer) = (device.stream(), device.allocate(SIZE as u64).unwrap());
    let mut model = vec![0xff; SIZE];
    let mut rng = fastrand::Rng::with_seed(1);
    for _ in 0..400 {
        let most = rng.choice([0, 5, 40, SIZE / 2]).unwrap();
        let size = rng.usize(..=most);
        let (at, other) = (rng.usize(..=SIZE - size), rng.usize(..=SIZE - size));
        let slice = |at: usize| buffer.slice(at as u64, size as u64).unwrap();
        let (range, data) = (at..at + size, (0..size).map(|_| rng.u8(..)).collect::<Vec<_>>());
        match rng.u8(..6) {
            0 => {
                stream.write(&slice(at), &data).unwrap();
                model[range].copy_from_slice(&data);
            }
            1 => {
                model[range].copy_from_slice(&data);
                stream.copy_from_host(&slice(at), data).unwrap();
            }
            2 if at.abs_diff(other) >= size => {
                stream.copy(&slice(other), &slice(at)).unwrap();
                model.copy_within(range, other);
            }
            3 => {
                let pattern = rng.u32(..);
                stream.fill(&slice(at), pattern).unwrap();
                model[range].iter_mut().zip(pattern.to_le_bytes().iter().cycle()).for_each(|(to, from)| *to = *from);
            }
            4 => {
                let (send, receive) = mpsc::channel();
                stream.copy_to_host(&slice(at), data, move |data| send.send(data).unwrap()).unwrap();
                assert_eq!(receive.recv().unwrap().unwrap(), model[range]);
            }
            _ => assert_eq!(stream.read_to_vec(&slice(at)).unwrap(), model[range]),
        }
    }
    assert_eq!(stream.read_to_vec(&buffer).unwrap(), model);
    assert!(stream.guards_intact(&buffer).unwrap());
}

#[test]
fn copies_and_fills_agree_with_the_host() {
    agrees_with_the_host(Options::default());
}

#[test]
fn copies_and_fills_agree_with_the_host_through_a_tiny_ring() {
    agrees_with_the_host(Options::default().force_staging(true).staging_bytes(4096));
}

#[test]
fn copies_and_fills_agree_with_the_host_on_a_transfer_queue() {
    agrees_with_the_host(Options::default().force_transfer_queue(true).staging_bytes(4096));
}

#[test]
fn a_transfer_queue_takes_copies_past_unrelated_work_but_not_past_their_own_stream() {
    // While this is set, work that nobody has waited for seems not to end.
    let is_busy = Arc::new(AtomicBool::new(false));
    let plan = Arc::clone(&is_busy);
    let hides_progress = move |call: &str| call == "vkGetSemaphoreCounterValue" && plan.load(Ordering::Relaxed);
    let options = Options::default().inject_faults(move |call| hides_progress(call).then_some(Fault::OutOfMemory));
    let device = open(options.force_transfer_queue(true));
    let data = (0..=250).collect::<Vec<u8>>().repeat(100);
    let [unrelated, buffer] = [(); 2].map(|()| device.allocate(data.len() as u64).unwrap());
    let (busy, free) = (device.stream(), device.stream());

    is_busy.store(true, Ordering::Relaxed);
    busy.fill(&unrelated, 7).unwrap();
    let filled = busy.record();
    free.write(&buffer, &data).unwrap();
    assert_eq!(free.read_to_vec(&buffer).unwrap(), data);
    assert_eq!((device.submissions(), filled.is_done()), (1, false));

    busy.write(&unrelated, &data).unwrap();
    assert_eq!(device.submissions(), 2);
    assert_eq!(busy.read_to_vec(&unrelated).unwrap(), data);
}

#[test]
fn small_uploads_to_a_card_share_a_call_into_the_driver_with_the_next_work() {
    let (calls, is_full) = (Arc::new(AtomicUsize::new(0)), Arc::new(AtomicBool::new(false)));
    let (counter, plan) = (Arc::clone(&calls), Arc::clone(&is_full));
    let device = open(Options::default().force_staging(true).inject_faults(move |call| {
        let is_submission = call == "vkQueueSubmit";
        counter.fetch_add(usize::from(is_submission), Ordering::Relaxed);
        (is_submission && plan.load(Ordering::Relaxed)).then_some(Fault::OutOfMemory)
    }));
    let buffer = device.allocate(400).unwrap();
    let upload = |word: u8| {
        let stream = device.stream();
        stream.write(&buffer.slice(4 * u64::from(word), 4).unwrap(), &[word; 4]).unwrap();
        stream.record()
    };

    // Three full batches, and the rest with the download.
    let stream = device.stream();
    (0..100).for_each(|word| stream.wait(&upload(word)).unwrap());
    assert_eq!(stream.read_to_vec(&buffer).unwrap(), Vec::from_iter((0..100).flat_map(|word| [word; 4])));
    assert_eq!(calls.load(Ordering::Relaxed), 4);

    // With no next work, asking is enough.
    let uploaded = upload(0);
    while !uploaded.is_done() {
        std::thread::yield_now();
    }

    // A submission that fails loses no upload.
    stream.fill(&buffer, 0).unwrap();
    let uploaded = upload(1);
    is_full.store(true, Ordering::Relaxed);
    assert_eq!(uploaded.wait().unwrap_err().kind(), ErrorKind::ResourceExhausted);
    is_full.store(false, Ordering::Relaxed);
    uploaded.wait().unwrap();
    assert_eq!(stream.read_to_vec(&buffer).unwrap()[3..9], [0, 1, 1, 1, 1, 0]);
}

#[test]
fn staging_stays_bounded_however_large_the_array() {
    let device = open(Options::default().force_staging(true).staging_bytes(1 << 20));
    assert!(!device.has_unified_memory());
    let data = (0..=250).collect::<Vec<u8>>().repeat(300_000);
    let (stream, buffer) = (device.stream(), device.allocate(data.len() as u64).unwrap());
    let before = device.memory_usage().reserved;
    stream.write(&buffer, &data).unwrap();
    assert!(stream.read_to_vec(&buffer).unwrap() == data);
    assert!(device.memory_usage().reserved - before < buffer.size());
}

#[test]
fn wrong_ranges_are_refused_and_leave_the_stream_usable() {
    let device = open(Options::default());
    let (stream, buffer) = (device.stream(), device.allocate(16).unwrap());
    assert!(matches!(buffer.slice(9, 8), Err(Error::OutOfBounds { offset: 9, size: 8, available: 16, .. })));
    assert!(buffer.slice(u64::MAX, 2).is_err());
    let foreign = open(Options::default()).allocate(16).unwrap();
    for result in [
        stream.write(&buffer, &[0; 17]),
        stream.read(&buffer, &mut [0; 15]),
        stream.copy(&buffer.slice(0, 8).unwrap(), &buffer.slice(7, 8).unwrap()),
        stream.copy(&buffer, &foreign),
        stream.fill(&foreign, 0),
    ] {
        assert_eq!(result.unwrap_err().kind(), ErrorKind::InvalidArgument);
    }
    stream.fill(&buffer, 0x0101_0101).unwrap();
    assert_eq!(stream.read_to_vec(&buffer).unwrap(), [1; 16]);
}
