//! Loads, stores and atomics between registers and any segment. Active lanes go in rising order.

use gpureel_amd_isa::{Access, Action, Atomic, Half, Operand, Space, Type};

use super::atomic;
use super::segment::Segment;
use crate::lanes::{LANES, Lanes, active, each, update};
use crate::stop::Exception;
use crate::wave::Wave;

pub fn transfer(
    access: &Access,
    wave: &mut Wave,
    addresses: &Lanes<u64>,
    segment: &mut impl Segment,
) -> Result<(), Exception> {
    if let Some(watcher) = segment.watcher() {
        for lane in (0..LANES)
            .filter(|&lane| wave.exec() >> lane & 1 != 0 && segment.is_global(lane, addresses[lane]))
        {
            watcher.access(wave.place.0, wave.place.1 * LANES + lane, access.action, addresses[lane]);
        }
    }
    let mut transfer = Transfer { segment, addresses, exec: wave.exec() };
    match access.action {
        Action::Load { bytes, signed, half } => pieces(bytes).try_for_each(|(dword, bytes)| {
            let mut values = [0; LANES];
            transfer.load(dword, bytes, &mut values)?;
            if signed {
                update(&mut values, |value| ((value << (64 - 8 * bytes)) as i64 >> (64 - 8 * bytes)) as u64);
            }
            // With `sramecc+` a register is written whole, so its other half becomes zero.
            if let Some(half) = half {
                update(&mut values, |value| (value & 0xffff) << shift(half));
            }
            write(wave, access.result, dword, bytes, &values);
            Ok(())
        }),
        Action::Store { bytes, from } => pieces(bytes).try_for_each(|(dword, bytes)| {
            transfer.store(dword, bytes, &each(wave.wide_row(access.data[0], dword)), shift(from))
        }),
        Action::Atomic(operation, ty) => {
            let old = transfer.update(operation, ty, &atomic_operands(access, wave, operation, ty))?;
            write(wave, access.result, 0, 4 * ty.dwords(), &old);
            Ok(())
        }
        _ => Err(Exception::Unimplemented),
    }
}

/// Splits an access into pieces of at most eight bytes: the first dword of each, and its size.
fn pieces(bytes: u8) -> impl Iterator<Item = (usize, usize)> {
    let bytes = usize::from(bytes);
    (0..bytes).step_by(8).map(move |start| (start / 4, (bytes - start).min(8)))
}

fn shift(half: Half) -> u32 {
    if half == Half::High { 16 } else { 0 }
}

fn write(wave: &mut Wave, operand: Operand, dword: usize, bytes: usize, values: &Lanes<u64>) {
    wave.set_row(operand, dword, &each(|lane| values[lane] as u32), wave.exec());
    if bytes > 4 {
        wave.set_row(operand, dword + 1, &each(|lane| (values[lane] >> 32) as u32), wave.exec());
    }
}

/// An atomic's two operands, in the LDS's order: a compare-and-swap has what it expects first.
fn atomic_operands(access: &Access, wave: &Wave, operation: Atomic, ty: Type) -> [Lanes<u64>; 2] {
    let [first, second] = match operation == Atomic::CompareSwap && access.space != Space::Lds {
        true => [1, 0].map(|which| access.data[0].part(which, ty)),
        false => access.data,
    };
    [each(wave.wide_row(first, 0)), each(wave.wide_row(second, 0))]
}

struct Transfer<'a, S> {
    segment: &'a mut S,
    addresses: &'a Lanes<u64>,
    exec: u64,
}

/// Calls the form of a method that is for so many bytes.
macro_rules! sized {
    ($bytes:expr, $transfer:ident.$method:ident($($argument:expr),*)) => {
        match $bytes {
            1 => $transfer.$method::<1>($($argument),*),
            2 => $transfer.$method::<2>($($argument),*),
            4 => $transfer.$method::<4>($($argument),*),
            _ => $transfer.$method::<8>($($argument),*),
        }
    };
}

impl<S: Segment> Transfer<'_, S> {
    fn load(&mut self, dword: usize, bytes: usize, values: &mut Lanes<u64>) -> Result<(), Exception> {
        sized!(bytes, self.gather(4 * dword as u64, values))
    }

    fn store(
        &mut self,
        dword: usize,
        bytes: usize,
        values: &Lanes<u64>,
        shift: u32,
    ) -> Result<(), Exception> {
        sized!(bytes, self.scatter(4 * dword as u64, values, shift))
    }

    #[inline(never)]
    fn gather<const N: usize>(&mut self, offset: u64, values: &mut Lanes<u64>) -> Result<(), Exception> {
        for lane in active(self.exec) {
            values[lane] = self.segment.load::<N>(lane, self.addresses[lane].wrapping_add(offset))?;
        }
        Ok(())
    }

    #[inline(never)]
    fn scatter<const N: usize>(
        &mut self,
        offset: u64,
        values: &Lanes<u64>,
        shift: u32,
    ) -> Result<(), Exception> {
        for lane in active(self.exec) {
            self.segment.store::<N>(
                lane,
                self.addresses[lane].wrapping_add(offset),
                values[lane] >> shift,
            )?;
        }
        Ok(())
    }

    #[inline(never)]
    fn update(
        &mut self,
        operation: Atomic,
        ty: Type,
        data: &[Lanes<u64>; 2],
    ) -> Result<Lanes<u64>, Exception> {
        let mut old = [0; LANES];
        for lane in active(self.exec) {
            let combine = |old| atomic::combine(operation, ty, old, [data[0][lane], data[1][lane]]);
            old[lane] = match ty.dwords() {
                1 => self.segment.update::<4>(lane, self.addresses[lane], &combine),
                _ => self.segment.update::<8>(lane, self.addresses[lane], &combine),
            }?;
        }
        Ok(old)
    }
}
