//! rtg_tracer's lines and those of `HCC_PROFILE=2`, as events.

use foldhash::HashMap;
use gpureel_format::event::{Barrier, Call, Kernel, Memcpy, Memset, Range, RangeKind, Role};
use gpureel_format::fact::Vendor;
use gpureel_format::{DeviceId, ProcessId, Time};

use super::builder::{ANY_PROCESS, Builder, at, between};
use super::roles;
use crate::Result;
use crate::rtg::{Caller, FILL, Line, Profile};

/// More packets than this cannot be waiting for one call to end.
const MAX_UNCLAIMED: usize = 4096;

#[derive(Default)]
pub struct Reader {
    /// GPUs by agent, and streams by agent and queue, are numbered as they appear.
    agents: HashMap<(u32, u64), DeviceId>,
    queues: HashMap<(u32, u64, u64), u64>,
    /// A call's line is written when it ends, after those of the packets that it wrote.
    unclaimed: HashMap<Caller, Vec<(ProcessId, Call)>>,
}

/// Packets are numbered from 0, which here means none.
fn call_id(packet: u64) -> u64 {
    packet.wrapping_add(1)
}

impl Reader {
    pub fn line(&mut self, builder: &mut Builder, line: Line<'_>) -> Result<()> {
        builder.facts.vendor = Vendor::Amd;
        builder.format = if matches!(line, Line::Profile(_)) { "HCC_PROFILE text" } else { "rtg text" };
        let mut place =
            |caller: Caller| (builder.facts.process(caller.pid), builder.facts.thread(caller.tid as i64));
        match line {
            Line::Call(caller, logged) => {
                let (process, thread) = place(caller);
                let start = at(logged.start as i64);
                let kernel = builder.kernel_name(logged.kernel.unwrap_or_default().as_bytes());
                let mut call = Call {
                    start,
                    duration: logged.duration,
                    thread,
                    result: logged.result,
                    kernel,
                    ..builder.named_call(logged.function.as_bytes())
                };
                if logged.is_hip {
                    let mut packets = self.unclaimed.remove(&caller).unwrap_or_default();
                    let within = |packet: &Call| (start..=start.after(call.duration)).contains(&packet.start);
                    let best = packets
                        .iter()
                        .enumerate()
                        .filter(|(_, (_, packet))| within(packet))
                        .min_by_key(|(_, (_, packet))| packet.role != Role::Launch);
                    if let Some((place, _)) = best {
                        call.id = packets.remove(place).1.id;
                    }
                    for (process, packet) in packets {
                        builder.event(process, packet)?;
                    }
                }
                builder.event(process, call)
            }
            Line::Enqueued { caller, packet, tick, workgroup, grid } => {
                let (process, thread) = place(caller);
                let id = call_id(packet.id);
                builder.hint(
                    process,
                    id,
                    Kernel { grid: roles::blocks(grid, workgroup), block: workgroup, ..Kernel::default() },
                )?;
                let (name, role) = match packet.name {
                    Some(FILL) => ("submit_dispatch", Role::Fill),
                    Some(_) => ("submit_dispatch", Role::Launch),
                    None => ("submit_packet", Role::Other),
                };
                let call =
                    Call { start: at(tick as i64), thread, id, role, ..builder.named_call(name.as_bytes()) };
                let packets = self.unclaimed.entry(caller).or_default();
                packets.push((process, call));
                let excess = if packets.len() > MAX_UNCLAIMED { MAX_UNCLAIMED } else { 0 };
                packets.drain(..excess).try_for_each(|(process, packet)| builder.event(process, packet))
            }
            Line::Ran { caller, packet, start, stop } => {
                let process = place(caller).0;
                let (start, duration) = span(start, stop);
                let next = self.queues.len() as u64 + 1;
                let stream = *self.queues.entry((caller.pid, packet.agent, packet.queue)).or_insert(next);
                let device = self.device(caller, packet.agent);
                let call = call_id(packet.id);
                let signals = packet.dependencies.iter().filter(|&&signal| signal != 0).count() as u32;
                match packet.name.map(|name| builder.kernel_name(name.as_bytes())) {
                    Some(_) if packet.name == Some(FILL) => builder.event(
                        process,
                        Memset { start, duration, device, stream, call, ..Memset::default() },
                    ),
                    Some(name) => builder.event(
                        process,
                        Kernel { start, duration, device, stream, call, name, ..Kernel::default() },
                    ),
                    None => builder.event(
                        process,
                        Barrier { start, duration, device, stream, call, signals, ..Barrier::default() },
                    ),
                }
            }
            Line::Copy { caller, agent, start, stop, .. } => {
                let process = place(caller).0;
                let (start, duration) = span(start, stop);
                builder.event(
                    process,
                    Memcpy { start, duration, device: self.device(caller, agent), ..Memcpy::default() },
                )
            }
            Line::Range { caller, message, start, duration } => {
                let (process, thread) = place(caller);
                let kind = duration.map_or(RangeKind::Mark, |_| RangeKind::Nested);
                let start = at(start as i64);
                let duration = duration.unwrap_or(0);
                let name = builder.text(message.as_bytes());
                builder.event(process, Range { start, duration, thread, name, kind, ..Range::default() })
            }
            Line::Profile(record) => profile(builder, &record),
            Line::Broken(_) | Line::Other => Ok(()),
        }
    }

    pub fn finish(self, builder: &mut Builder) -> Result<()> {
        let mut packets = Vec::from_iter(self.unclaimed.into_values().flatten());
        packets.sort_by_key(|(process, packet)| (*process, packet.id));
        packets.into_iter().try_for_each(|(process, packet)| builder.event(process, packet))
    }

    fn device(&mut self, caller: Caller, agent: u64) -> DeviceId {
        let next = DeviceId(self.agents.len() as u32);
        *self.agents.entry((caller.pid, agent)).or_insert(next)
    }
}

fn span(start: u64, stop: u64) -> (Time, u64) {
    between(start as i64, stop as i64)
}

fn profile(builder: &mut Builder, record: &Profile<'_>) -> Result<()> {
    let (start, duration) = span(record.start, record.stop);
    let device = DeviceId(record.device);
    let stream = record.queue;
    let bytes = record.bytes().unwrap_or(0);
    match record.kind {
        "kernel" => {
            let name = builder.kernel_name(record.name.as_bytes());
            builder.event(ANY_PROCESS, Kernel { start, duration, device, stream, name, ..Kernel::default() })
        }
        "barrier" => {
            builder.event(ANY_PROCESS, Barrier { start, duration, device, stream, ..Barrier::default() })
        }
        _ if record.name == FILL => {
            builder.event(ANY_PROCESS, Memset { start, duration, device, stream, bytes, ..Memset::default() })
        }
        _ => {
            let (from, to) = roles::sides(record.name.as_bytes());
            builder.event(
                ANY_PROCESS,
                Memcpy { start, duration, device, stream, bytes, from, to, ..Memcpy::default() },
            )
        }
    }
}
