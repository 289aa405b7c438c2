//! A queue of the device, and the timeline that counts its submissions.
//!
//! Nothing is submitted before what it depends on, so the device never waits for the host and every wait here ends.

use std::collections::{HashSet, VecDeque};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use ash::vk;
use parking_lot::Mutex;

use crate::commands::Commands;
use crate::context::Context;
use crate::{Error, Result};

/// How far the host may run ahead. It bounds what unfinished work holds on to.
const IN_FLIGHT_LIMIT: u64 = 64;

/// The most small copies that wait for a submission to join.
const DEFERRED_LIMIT: usize = 32;

/// How many pieces of work an error names.
const NAMES_LIMIT: usize = 4;

/// What a submission uses.
pub(crate) trait Work: Send {
    /// What errors call it.
    fn names(&self) -> Vec<&str>;
}

struct Transfer<T>(T);

impl<T: Send> Work for Transfer<T> {
    fn names(&self) -> Vec<&str> {
        vec!["a copy or fill"]
    }
}

fn describe<'a>(work: impl Iterator<Item = &'a dyn Work>) -> String {
    let mut seen = HashSet::new();
    let mut names: Vec<_> = work.flat_map(Work::names).filter(|name| seen.insert(*name)).collect();
    if names.len() > NAMES_LIMIT {
        names.splice(NAMES_LIMIT.., ["and more"]);
    }
    names.join("; ")
}

#[derive(Default)]
struct Unfinished {
    /// What each submission uses, oldest first.
    in_flight: VecDeque<(u64, Box<dyn Work>)>,
    /// Small copies that the driver has yet to be given, with what they use. Theirs is the last value.
    deferred: Vec<(Commands, Box<dyn Send>)>,
}

pub(crate) struct Queue {
    /// Shared if one queue of the driver's stands in for two.
    raw: Arc<Mutex<vk::Queue>>,
    family: u32,
    timeline: vk::Semaphore,
    /// The lock is held while submitting.
    unfinished: Mutex<Unfinished>,
    submitted: AtomicU64,
    /// Submissions up to this value have finished and let go of what they held.
    retired: AtomicU64,
    pub(crate) context: Arc<Context>,
}

impl Queue {
    /// One of the queues that the device was made with. Each is to be taken once.
    pub(crate) fn new(context: Arc<Context>, family: u32, index: u32) -> Result<Self> {
        // SAFETY: the device was made with this queue.
        let raw = unsafe { context.raw.get_device_queue(family, index) };
        Self::on(context, Arc::new(Mutex::new(raw)), family)
    }

    /// A second timeline on the same queue of the driver's.
    pub(crate) fn duplicate(&self) -> Result<Self> {
        Self::on(self.context.clone(), self.raw.clone(), self.family)
    }

    fn on(context: Arc<Context>, raw: Arc<Mutex<vk::Queue>>, family: u32) -> Result<Self> {
        let mut kind = vk::SemaphoreTypeCreateInfo::default().semaphore_type(vk::SemaphoreType::TIMELINE);
        let info = vk::SemaphoreCreateInfo::default().push_next(&mut kind);
        // SAFETY: the device was made with timeline semaphores.
        let timeline = context.call("vkCreateSemaphore", || unsafe { context.raw.create_semaphore(&info, None) })?;
        Ok(Self {
            raw,
            family,
            timeline,
            unfinished: Mutex::default(),
            submitted: 0.into(),
            retired: 0.into(),
            context,
        })
    }

    /// Submits `commands`, and returns the timeline value that says that they have finished.
    ///
    /// # Safety
    /// `holds` must own the command buffers, and everything that they use and that the device may outlive.
    pub(crate) unsafe fn submit(&self, commands: &[vk::CommandBuffer], holds: Box<dyn Work>) -> Result<u64> {
        self.wait(self.submitted().saturating_sub(IN_FLIGHT_LIMIT))?;
        let mut unfinished = self.unfinished.lock();
        // SAFETY: as the caller promises.
        let submitted = unsafe { self.hand_over(&mut unfinished, Some((commands, holds))) };
        let value = self.submitted();
        drop(unfinished);
        submitted.map(|()| value).map_err(|error| self.blame(error))
    }

    /// Gives the driver the deferred copies and then `next`, in one call. Each signals a value of its own, so a wait for
    /// the copies is no wait for `next`. If the call fails, the copies stay deferred.
    ///
    /// # Safety
    /// As for [`Queue::submit`].
    unsafe fn hand_over(
        &self,
        unfinished: &mut Unfinished,
        next: Option<(&[vk::CommandBuffer], Box<dyn Work>)>,
    ) -> Result<()> {
        let (value, timeline) = (self.submitted(), [self.timeline]);
        let (copies_value, next_value) = ([value], [value + 1]);
        let mut signals = [&copies_value, &next_value]
            .map(|value| vk::TimelineSemaphoreSubmitInfo::default().signal_semaphore_values(value));
        let [copies_signal, next_signal] = &mut signals;
        let info = vk::SubmitInfo::default().signal_semaphores(&timeline);
        let copies = Vec::from_iter(unfinished.deferred.iter().map(|(commands, _)| commands.raw));
        let infos = [
            info.command_buffers(&copies).push_next(copies_signal),
            info.command_buffers(next.as_ref().map_or(&[], |(commands, _)| commands)).push_next(next_signal),
        ];
        let infos = &infos[usize::from(copies.is_empty())..1 + usize::from(next.is_some())];
        // SAFETY: the lock is held, and values only rise.
        let submit = || unsafe { self.context.raw.queue_submit(*self.raw.lock(), infos, vk::Fence::null()) };
        let submitted = self.context.call("vkQueueSubmit", submit);
        if let Err(Error::Driver { call, reason, kind }) = submitted {
            let work = next.as_ref().map_or(&Transfer(()) as &dyn Work, |(_, holds)| &**holds);
            let reason = format!("{reason}, for {}", describe([work].into_iter()));
            return Err(Error::Driver { call, reason, kind });
        }

        // A submission that lost the device may still have started.
        if !copies.is_empty() {
            let holds = Transfer(std::mem::take(&mut unfinished.deferred));
            unfinished.in_flight.push_back((value, Box::new(holds)));
        }
        if let Some((_, holds)) = next {
            unfinished.in_flight.push_back((value + 1, holds));
            self.submitted.store(value + 1, Ordering::Release);
        }
        submitted
    }

    /// Commands for one submission to this queue.
    pub(crate) fn record(&self, record: impl FnOnce(&ash::Device, &Commands)) -> Result<Commands> {
        Commands::record(&self.context, self.family, vk::CommandBufferUsageFlags::ONE_TIME_SUBMIT, record)
    }

    /// Records commands and submits them once.
    ///
    /// # Safety
    /// The commands must be valid, and `holds` must own what they use as for [`Queue::submit`].
    pub(crate) unsafe fn run(
        &self,
        holds: impl Send + 'static,
        record: impl FnOnce(&ash::Device, &Commands),
    ) -> Result<u64> {
        // SAFETY: as the caller promises.
        unsafe { self.submit_once(self.record(record)?, holds) }
    }

    /// # Safety
    /// As for [`Queue::run`].
    pub(crate) unsafe fn submit_once(&self, commands: Commands, holds: impl Send + 'static) -> Result<u64> {
        // SAFETY: the command buffer is held, and the caller answers for the rest.
        unsafe { self.submit(&[commands.raw], Box::new(Transfer((commands, holds)))) }
    }

    /// Like [`Queue::submit_once`] for a small copy, which would cost less than its submission. It goes to the driver
    /// with the next submission, or once somebody waits for it. Copies that are deferred in a row share one value.
    ///
    /// # Safety
    /// As for [`Queue::run`].
    pub(crate) unsafe fn defer(&self, commands: Commands, holds: impl Send + 'static) -> Result<u64> {
        self.wait(self.submitted().saturating_sub(IN_FLIGHT_LIMIT))?;
        if self.unfinished.lock().deferred.len() >= DEFERRED_LIMIT {
            self.flush(self.submitted()).map_err(|error| self.blame(error))?;
        }
        let mut unfinished = self.unfinished.lock();
        if unfinished.deferred.is_empty() {
            self.submitted.fetch_add(1, Ordering::Release);
        }
        unfinished.deferred.push((commands, Box::new(holds)));
        Ok(self.submitted())
    }

    /// Hands the deferred copies to the driver, if the timeline cannot reach `value` without them.
    fn flush(&self, value: u64) -> Result<()> {
        let mut unfinished = self.unfinished.lock();
        if unfinished.deferred.is_empty() || value < self.submitted() {
            return Ok(());
        }
        // SAFETY: there is no next submission to answer for.
        unsafe { self.hand_over(&mut unfinished, None) }
    }

    /// Whether the timeline has come to `value`. Unlike [`Queue::poll`], asking again and again is sure to end in yes.
    pub(crate) fn has_reached(&self, value: u64) -> bool {
        // A failure leaves the copies deferred, and the next wait reports it.
        let _ = self.flush(value);
        self.poll() >= value
    }

    /// The last value that has been given out. Deferred copies have theirs already.
    pub(crate) fn submitted(&self) -> u64 {
        self.submitted.load(Ordering::Acquire)
    }

    pub(crate) fn wait(&self, value: u64) -> Result<()> {
        self.wait_timeout(value, Duration::MAX).map(drop)
    }

    /// Whether the timeline reached `value` in time. A time-out of centuries means none.
    pub(crate) fn wait_timeout(&self, value: u64, timeout: Duration) -> Result<bool> {
        self.reach(value, timeout).map_err(|error| self.blame(error))
    }

    fn reach(&self, value: u64, timeout: Duration) -> Result<bool> {
        self.context.health()?;
        if value <= self.retired.load(Ordering::Acquire) {
            return Ok(true);
        }
        self.flush(value)?;
        let (values, timeline) = ([value], [self.timeline]);
        let info = vk::SemaphoreWaitInfo::default().semaphores(&timeline).values(&values);
        let nanoseconds = timeout.as_nanos().try_into().unwrap_or(u64::MAX);
        // SAFETY: the semaphore is alive.
        let wait = |()| unsafe { self.context.raw.wait_semaphores(&info, nanoseconds) };
        loop {
            match self.context.inject("vkWaitSemaphores").and_then(wait) {
                // A driver may cut even the longest wait short.
                Err(vk::Result::TIMEOUT) if nanoseconds == u64::MAX => self.context.health()?,
                Err(vk::Result::TIMEOUT) => return Ok(false),
                waited => break self.context.check("vkWaitSemaphores", waited)?,
            }
        }
        // On a lost device the wait is allowed to end with success, so the counter is asked too.
        self.poll();
        self.context.health()?;
        self.retire(value);
        Ok(true)
    }

    /// Lets go of what finished work held, without waiting. Returns how far the timeline has come.
    pub(crate) fn poll(&self) -> u64 {
        // A lost device's counter means nothing.
        if self.retired.load(Ordering::Acquire) < self.submitted() && !self.context.is_lost() {
            // SAFETY: the semaphore is alive.
            let value = || unsafe { self.context.raw.get_semaphore_counter_value(self.timeline) };
            // A loss is remembered, and the next wait reports it.
            if let Ok(value) = self.context.call("vkGetSemaphoreCounterValue", value) {
                self.retire(value);
            }
        }
        self.retired.load(Ordering::Acquire)
    }

    /// Does `action` while nothing is in flight and nothing can be submitted. Unless it is to `wait` for that, it does
    /// nothing on a busy queue.
    pub(crate) fn if_idle(&self, wait: bool, action: impl FnOnce()) {
        let unfinished = self.unfinished.lock();
        // SAFETY: the lock is held.
        let wait_idle = || unsafe { self.context.raw.queue_wait_idle(*self.raw.lock()) };
        if unfinished.in_flight.is_empty() || wait && self.context.call("vkQueueWaitIdle", wait_idle).is_ok() {
            action();
        }
    }

    /// Adds the unfinished work to a loss of the device.
    fn blame(&self, error: Error) -> Error {
        let Error::DeviceLost { call, .. } = error else { return error };
        let unfinished = self.unfinished.lock();
        Error::DeviceLost { call, in_flight: describe(unfinished.in_flight.iter().map(|(_, work)| &**work)) }
    }

    fn retire(&self, value: u64) {
        let in_flight = &mut self.unfinished.lock().in_flight;
        if value > self.submitted() {
            // A reset can release a device's waiters by moving the counter to its greatest value.
            let _ = self.context.check::<()>("its timeline", Err(vk::Result::ERROR_DEVICE_LOST));
            return;
        }
        while in_flight.pop_front_if(|(done, _)| *done <= value).is_some() {}
        self.retired.fetch_max(value, Ordering::Release);
    }
}

impl Drop for Queue {
    fn drop(&mut self) {
        // SAFETY: the lock is held. The wait ends even on a lost device, which then uses nothing.
        unsafe {
            let idle = self.context.raw.queue_wait_idle(*self.raw.lock());
            if matches!(idle, Ok(()) | Err(vk::Result::ERROR_DEVICE_LOST)) {
                self.context.raw.destroy_semaphore(self.timeline, None);
            } else {
                // Work may still be running, so what it uses has to stay.
                std::mem::forget((std::mem::take(self.unfinished.get_mut()), self.context.clone()));
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::faults::Faults;
    use crate::{Device, ErrorKind, Event, Options};

    /// A device whose calls fail as `plan` says, and the end of a fill that nobody has waited for.
    fn filling(plan: impl Fn(&str) -> ash::prelude::VkResult<()> + Send + Sync + 'static) -> (Device, Event) {
        let device = Device::open(&Options { faults: Some(Faults(Arc::new(plan))), ..Options::default() }).unwrap();
        let stream = device.stream();
        stream.fill(&device.allocate(64).unwrap(), 1).unwrap();
        (device, stream.record())
    }

    #[test]
    fn an_endless_wait_outlasts_the_time_outs_of_the_driver() {
        let waits = AtomicU64::new(0);
        let (device, filled) = filling(move |call| match call {
            "vkWaitSemaphores" if waits.fetch_add(1, Ordering::Relaxed) < 3 => Err(vk::Result::TIMEOUT),
            _ => Ok(()),
        });
        filled.wait().unwrap();
        assert_eq!(device.queue().retired.load(Ordering::Acquire), 1);
    }

    #[test]
    fn work_is_not_done_just_because_asking_failed() {
        let (_device, filled) = filling(|call| match call {
            "vkWaitSemaphores" | "vkGetSemaphoreCounterValue" => Err(vk::Result::ERROR_OUT_OF_HOST_MEMORY),
            _ => Ok(()),
        });
        assert_eq!(filled.wait().unwrap_err().kind(), ErrorKind::ResourceExhausted);
        assert!(!filled.is_done());
    }

    #[test]
    fn a_wait_that_a_loss_ends_is_no_success() {
        let (_device, filled) = filling(|call| match call {
            "vkGetSemaphoreCounterValue" => Err(vk::Result::ERROR_DEVICE_LOST),
            _ => Ok(()),
        });
        assert!(filled.wait().unwrap_err().to_string().ends_with("the work in flight was a copy or fill"));
        assert!(filled.is_done());
    }

    #[test]
    fn a_counter_beyond_the_last_submission_is_a_loss() {
        let (device, filled) = filling(|_| Ok(()));
        let queue = device.queue();
        let jump = vk::SemaphoreSignalInfo::default().semaphore(queue.timeline).value(1000);
        // SAFETY: no other thread has the queue, and once it is idle no signal is pending.
        unsafe {
            queue
                .context
                .raw
                .queue_wait_idle(*queue.raw.lock())
                .and_then(|()| queue.context.raw.signal_semaphore(&jump))
        }
        .unwrap();
        assert_eq!(filled.wait().unwrap_err().kind(), ErrorKind::Unavailable);
    }
}
