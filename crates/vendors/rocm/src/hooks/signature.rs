//! A call's arguments, read without knowing its type.
//!
//! On x86-64 every function of HIP and HSA takes at most six words and two floats in registers, and the rest on
//! the stack. So one Rust function can stand in for all of them, and pass on whatever it was given.

use gpureel_format::Words;

/// More words than any of the functions takes on the stack. Any beyond its own belong to its caller, and are
/// only copied.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct Stack(pub [u64; 12]);

/// The type as which every function is called.
type Any = unsafe extern "C-unwind" fn(u64, u64, u64, u64, u64, u64, f64, f64, Stack) -> u64;

pub struct Frame {
    pub registers: [u64; 6],
    pub floats: [f64; 2],
    pub stack: Stack,
}

impl Frame {
    /// A word of the arguments, for a function that takes no float and no structure larger than a `dim3`.
    #[inline]
    pub fn word(&self, index: usize) -> u64 {
        self.registers.get(index).copied().unwrap_or_else(|| self.stack.0[index - self.registers.len()])
    }

    /// # Safety
    /// `function` is the one that these arguments were meant for.
    #[inline]
    pub unsafe fn call(&self, function: usize) -> u64 {
        let [a, b, c, d, e, f] = self.registers;
        let [x, y] = self.floats;
        // SAFETY: it finds its own arguments where it expects them, and ignores the rest.
        unsafe { std::mem::transmute::<usize, Any>(function)(a, b, c, d, e, f, x, y, self.stack) }
    }
}

/// Where one word of a parameter is passed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Place {
    Register(usize),
    Float(usize),
    Stack(usize),
}

impl Place {
    #[inline]
    pub fn read(self, frame: &Frame) -> u64 {
        match self {
            Place::Register(index) => frame.registers[index],
            Place::Float(index) => frame.floats[index].to_bits(),
            Place::Stack(index) => frame.stack.0[index],
        }
    }
}

/// The words of a function's parameters that are recorded, each with its parameter's name.
pub struct Signature(Vec<(&'static str, Place)>);

impl Signature {
    /// Reads `name:code` pairs, with the codes of the `Arguments` record. A number is the words of a structure.
    pub fn parse(text: &'static str) -> Signature {
        let mut registers = 0;
        let mut floats = 0;
        let mut stack = 0;
        let mut places = Vec::new();
        let next = |counter: &mut usize| std::mem::replace(counter, *counter + 1);
        for (name, code) in text.split(' ').filter_map(|parameter| parameter.split_once(':')) {
            let words = if code == "d" { 2 } else { 1 };
            match code.parse::<usize>() {
                Ok(structure) => stack += structure,
                Err(_) if code == "f" => places.push((name, Place::Float(next(&mut floats)))),
                Err(_) if registers + words <= 6 => {
                    places.extend((0..words).map(|_| (name, Place::Register(next(&mut registers)))))
                }
                Err(_) => places.extend((0..words).map(|_| (name, Place::Stack(next(&mut stack))))),
            }
        }
        assert!(floats <= 2 && stack * 8 <= size_of::<Stack>(), "a frame cannot hold {text}");
        Signature(places)
    }

    /// Where the first parameter with one of these names is.
    pub fn find(&self, names: &[&str]) -> Option<Place> {
        self.0.iter().find(|(name, _)| names.contains(name)).map(|&(_, place)| place)
    }

    pub fn values(&self, frame: &Frame) -> Words {
        std::array::from_fn(|index| self.0.get(index).map_or(0, |(_, place)| place.read(frame)))
    }
}
