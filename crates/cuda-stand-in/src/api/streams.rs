//! Streams and events.

use super::{Out, call};
use crate::driver::{Driver, Event, Handle, Object};
use crate::error::{Code, Result};
use crate::streams::{Kind, Work};
use crate::{caller, variables};

const NON_BLOCKING: u32 = 1;

fn event_slot(driver: &mut Driver, handle: Handle) -> Result<&mut Option<Event>> {
    let index =
        Object::Event.index(handle, |index| matches!(driver.events.get(index), Some(Some(_))))?;
    Ok(&mut driver.events[index])
}

fn event(driver: &mut Driver, handle: Handle) -> Result<&mut Event> {
    Ok(event_slot(driver, handle)?.as_mut().expect("the event is live"))
}

#[unsafe(no_mangle)]
extern "C" fn cuStreamCreate(stream: Out<Handle>, flags: u32) -> Code {
    call(|driver| {
        let device = driver.device()?;
        let kind = if flags & NON_BLOCKING == 0 { Kind::Blocking } else { Kind::NonBlocking };
        stream.set(Object::Stream.handle(driver.streams.create(device, kind)))
    })
}

#[unsafe(no_mangle)]
extern "C" fn cuStreamDestroy_v2(stream: Handle) -> Code {
    call(|driver| {
        let id = driver.any_stream(stream)?;
        let stream = &mut driver.streams.all[id];
        if matches!(stream.kind, Kind::Legacy | Kind::PerThread(_)) {
            return Err(Code::InvalidHandle.because("a default stream cannot be destroyed"));
        }
        stream.destroyed = true;
        Ok(())
    })
}

#[unsafe(no_mangle)]
pub(super) extern "C" fn cuStreamSynchronize(stream: Handle) -> Code {
    call(|driver| {
        let id = driver.stream(stream)?;
        let is_legacy = driver.streams.all[id].kind == Kind::Legacy;
        let end = if is_legacy { driver.enqueue(id, Work::Marker) } else { driver.streams.end(id) };
        driver.synchronise([end])
    })
}

/// A busy stream is found busy once, and has finished by the next query.
#[unsafe(no_mangle)]
extern "C" fn cuStreamQuery(stream: Handle) -> Code {
    call(|driver| {
        let id = driver.stream(stream)?;
        if !driver.streams.is_idle(id)
            && !std::mem::replace(&mut driver.streams.all[id].polled, true)
        {
            return Err(Code::NotReady.into());
        }
        driver.advance([driver.streams.end(id)])
    })
}

#[unsafe(no_mangle)]
pub(super) extern "C" fn cuStreamWaitEvent(stream: Handle, handle: Handle, _flags: u32) -> Code {
    call(|driver| {
        let (id, recorded) = (driver.stream(stream)?, event(driver, handle)?.recorded);
        if std::env::var_os(variables::SKIP_WAITS).is_none() {
            driver.streams.push(id, caller::current_id(), Work::Marker, recorded);
        }
        Ok(())
    })
}

#[unsafe(no_mangle)]
extern "C" fn cuStreamGetCtx(stream: Handle, context: Out<Handle>) -> Code {
    call(|driver| {
        let id = driver.any_stream(stream)?;
        context.set(Object::Context.handle(driver.streams.all[id].device))
    })
}

/// There are no graphs, so no stream is ever capturing.
#[unsafe(no_mangle)]
pub(super) extern "C" fn cuStreamIsCapturing(stream: Handle, status: Out<u32>) -> Code {
    call(|driver| driver.any_stream(stream).and_then(|_| status.set(0)))
}

#[unsafe(no_mangle)]
pub(super) extern "C" fn cuEventCreate(handle: Out<Handle>, _flags: u32) -> Code {
    call(|driver| {
        let device = driver.device()?;
        driver.events.push(Some(Event { device, recorded: None }));
        handle.set(Object::Event.handle(driver.events.len() - 1))
    })
}

#[unsafe(no_mangle)]
pub(super) extern "C" fn cuEventRecord(handle: Handle, stream: Handle) -> Code {
    call(|driver| {
        let (id, device) = (driver.stream(stream)?, event(driver, handle)?.device);
        driver.check_current(Object::Event, device)?;
        event(driver, handle)?.recorded = Some(driver.enqueue(id, Work::Marker));
        Ok(())
    })
}

#[unsafe(no_mangle)]
extern "C" fn cuEventSynchronize(handle: Handle) -> Code {
    call(|driver| {
        let recorded = event(driver, handle)?.recorded;
        driver.synchronise(recorded)
    })
}

#[unsafe(no_mangle)]
pub(super) extern "C" fn cuEventDestroy_v2(handle: Handle) -> Code {
    call(|driver| event_slot(driver, handle).map(|slot| *slot = None))
}
