//! Events: the end of work on a device, or of a copy to the host.

use std::sync::Arc;

use crate::abi::Owned;
use crate::abi::args::*;
use crate::device::Device;
use crate::download::Download;
use crate::error::{Error, Result};
use crate::watcher::Duty;

/// `PJRT_Event`.
pub(crate) enum Event {
    Over(Result<()>),
    Work { device: Arc<Device>, duty: Duty, work: xlava::executor::Event },
    Download(Arc<Download>),
}

/// `PJRT_AsyncTrackingEvent`. A client marks with one that it is waiting, for the sake of a watchdog, and there is none.
pub(crate) struct TrackingEvent;

impl Event {
    pub(crate) fn after(device: &Arc<Device>, duty: Duty, work: xlava::executor::Event) -> Owned<Self> {
        Owned::new(Self::Work { device: device.clone(), duty, work })
    }

    fn is_ready(&self) -> bool {
        match self {
            Self::Over(_) => true,
            Self::Work { work, .. } => work.is_done(),
            Self::Download(download) => download.has_ended(),
        }
    }

    fn wait(&self) -> Result<()> {
        match self {
            Self::Over(outcome) => outcome.clone(),
            Self::Work { work, .. } => Ok(work.wait()?),
            Self::Download(download) => download.wait(),
        }
    }
}

pub(crate) fn destroy(args: &mut EventDestroy) -> Result<()> {
    args.event.take();
    Ok(())
}

pub(crate) fn is_ready(args: &mut EventIsReady) -> Result<()> {
    args.is_ready = args.event.get()?.is_ready().into();
    Ok(())
}

pub(crate) fn error(args: &mut EventError) -> Result<()> {
    args.event.get()?.wait()
}

pub(crate) fn wait(args: &mut EventAwait) -> Result<()> {
    args.event.get()?.wait()
}

pub(crate) fn on_ready(args: &mut EventOnReady) -> Result<()> {
    let (callback, user_arg) = (args.callback.ok_or_else(|| Error::invalid("the callback is null"))?, args.user_arg);
    let report = move |outcome| callback(Error::give(outcome), user_arg);
    match args.event.get()? {
        Event::Download(download) => download.listen(report),
        Event::Work { device, duty, work } if !device.is_imminent(*duty, work) => {
            let ended = work.clone();
            device.watcher(*duty).watch(work.clone(), move || report(ended.wait().map_err(Error::from)))?;
        }
        event => report(event.wait()),
    }
    Ok(())
}

pub(crate) fn create_tracking(args: &mut DeviceCreateTrackingEvent) -> Result<()> {
    args.device.get()?;
    args.event = Owned::new(TrackingEvent);
    Ok(())
}

pub(crate) fn destroy_tracking(args: &mut TrackingEventDestroy) -> Result<()> {
    args.event.take();
    Ok(())
}
