//! The state in which a dispatch's waves start: the work of the hardware's command processor.

use gpureel_amd_isa::{KernelDescriptor, Operand, Place, SystemSgpr, Type, UserSgpr, sgpr};

use crate::access::{Global, Lds, Scratch};
use crate::lanes::{LANES, Row, each};
use crate::mode::Mode;
use crate::wave::Wave;
use crate::{Architecture, Dispatch, LDS_BYTES, Stop};

const MOST_WORK_ITEMS: u64 = 1024;

/// A dispatch that has been checked, with its kernel's descriptor.
pub struct Launch<'a> {
    architecture: Architecture,
    dispatch: &'a Dispatch,
    descriptor: KernelDescriptor,
    /// The scalar registers, as far as they are the same for all waves.
    sgprs: [u32; 128],
}

impl<'a> Launch<'a> {
    pub fn new(
        architecture: Architecture,
        dispatch: &'a Dispatch,
        global: &mut Global<'_>,
    ) -> Result<Self, Stop> {
        let work_items: u64 = dispatch.workgroup.into_iter().map(u64::from).product();
        if !(1..=MOST_WORK_ITEMS).contains(&work_items) {
            return Err(Stop::InvalidDispatch("a workgroup must have from 1 to 1024 work-items"));
        } else if dispatch.group_segment_bytes > LDS_BYTES {
            return Err(Stop::InvalidDispatch("a workgroup can have at most 64 KiB of LDS"));
        } else if dispatch.private_segment_bytes > Scratch::MOST_BYTES {
            return Err(Stop::InvalidDispatch("a work-item can have at most 128 KiB of scratch"));
        }

        let mut read =
            |address, bytes: &mut [u8]| global.read(address, bytes).map_err(|fault| fault.at(0, ""));
        let mut bytes = [0; KernelDescriptor::BYTES];
        read(dispatch.kernel_object, &mut bytes)?;
        let descriptor = KernelDescriptor::parse(architecture, &bytes);

        let preloaded = descriptor.preloaded_arguments();
        let mut arguments = vec![[0; 4]; preloaded.len()];
        read(dispatch.kernarg.wrapping_add(4 * preloaded.start as u64), arguments.as_flattened_mut())?;

        let user = descriptor.user_sgprs().flat_map(|which| user_sgpr(which, dispatch));
        let mut values = user.chain(arguments.into_iter().map(u32::from_le_bytes));
        let sgprs = std::array::from_fn(|_| values.next().unwrap_or(0));
        Ok(Self { architecture, dispatch, descriptor, sgprs })
    }

    /// The position of each workgroup, with x changing fastest.
    pub fn positions(&self) -> impl Iterator<Item = [u32; 3]> {
        let Dispatch { grid, workgroup, .. } = self.dispatch;
        let counts = [0, 1, 2].map(|axis| grid[axis].div_ceil(workgroup[axis].into()));
        let [columns, rows, planes] = if counts.contains(&0) { [0; 3] } else { counts };
        (0..planes).flat_map(move |z| (0..rows).flat_map(move |y| (0..columns).map(move |x| [x, y, z])))
    }

    /// The size of the workgroup at `position`, which is smaller where the grid ends.
    fn size_at(&self, position: [u32; 3]) -> [u32; 3] {
        [0, 1, 2].map(|axis| {
            let full = u32::from(self.dispatch.workgroup[axis]);
            full.min(self.dispatch.grid[axis] - position[axis] * full)
        })
    }

    pub fn waves_at(&self, position: [u32; 3]) -> usize {
        (self.size_at(position).iter().product::<u32>() as usize).div_ceil(LANES)
    }

    pub fn waves_per_workgroup(&self) -> usize {
        self.waves_at([0; 3])
    }

    pub fn lds(&self) -> Lds {
        Lds::new(self.dispatch.group_segment_bytes)
    }

    /// Makes `wave` the one numbered `index` in the workgroup at `position`.
    pub fn start(&self, wave: &mut Wave, position: [u32; 3], index: usize) {
        let Self { dispatch, descriptor, .. } = self;
        wave.pc = dispatch.kernel_object.wrapping_add_signed(descriptor.entry_offset());
        wave.place = (position, index);
        wave.scc = false;
        wave.mode = Mode(descriptor.mode());
        wave.scratch.clear();
        wave.clear_rows();

        wave.sgprs = self.sgprs;
        for (number, which) in descriptor.system_sgprs() {
            wave.sgprs[number] = match which {
                SystemSgpr::WorkgroupId(axis) => position[axis],
                SystemSgpr::WorkgroupInfo => u32::from(index == 0) << 31 | self.waves_at(position) as u32,
                SystemSgpr::ScratchWaveOffset => 0,
            };
        }
        if self.architecture >= Architecture::Gfx942 {
            wave.set_pair(sgpr::FLAT_SCRATCH, Scratch::BASE);
        }

        let size = self.size_at(position);
        let first = index * LANES;
        let lanes = LANES.min(size.iter().product::<u32>() as usize - first);
        wave.set_pair(sgpr::EXEC, u64::MAX >> (LANES - lanes));
        self.set_work_item_ids(wave, &work_item_ids(size, first as u32));
    }

    /// gfx908 has a register for each axis. Later processors pack them into `v0`.
    fn set_work_item_ids(&self, wave: &mut Wave, packed: &Row) {
        let axes = self.descriptor.work_item_axes();
        let v0 = Operand { place: Place::Vector(0), ty: Type::Dwords(3) };
        if self.architecture >= Architecture::Gfx90a {
            return wave.set_row(v0, 0, &each(|lane| packed[lane] & ((1 << (10 * axes)) - 1)), wave.exec());
        }
        for axis in 0..axes {
            wave.set_row(v0, axis, &each(|lane| packed[lane] >> (10 * axis) & 0x3ff), wave.exec());
        }
    }
}

fn user_sgpr(which: UserSgpr, dispatch: &Dispatch) -> Vec<u32> {
    let pair = |value: u64| vec![value as u32, (value >> 32) as u32];
    match which {
        UserSgpr::PrivateSegmentBuffer => Scratch::RESOURCE.into(),
        UserSgpr::DispatchPointer => pair(dispatch.packet),
        UserSgpr::QueuePointer => pair(dispatch.queue),
        UserSgpr::KernargPointer => pair(dispatch.kernarg),
        UserSgpr::DispatchId => pair(dispatch.id),
        UserSgpr::FlatScratchInit => pair(Scratch::BASE),
        UserSgpr::PrivateSegmentSize => vec![dispatch.private_segment_bytes.next_multiple_of(4)],
    }
}

/// The positions of the work-items from `first` on, with ten bits for each axis.
fn work_item_ids([width, height, _]: [u32; 3], first: u32) -> Row {
    let [mut x, mut y, mut z] = [first % width, first / width % height, first / width / height];
    std::array::from_fn(|_| {
        let id = z << 20 | y << 10 | x;
        x += 1;
        if x == width {
            x = 0;
            y += 1;
        }
        if y == height {
            y = 0;
            z += 1;
        }
        id
    })
}
