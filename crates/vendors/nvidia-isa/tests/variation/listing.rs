//! What the text of NVIDIA's disassembler says can vary. It knows nothing of how instructions are encoded.

use std::collections::BTreeMap;

use gpureel_format::Variation::{self, *};

const VARYING_REGISTERS: [&str; 8] = [
    "SR_CLOCK",
    "SR_GLOBALTIMER",
    "SR_VIRTID",
    "SR_VIRTUALSMID",
    "SR_VIRTUALENGINEID",
    "SR_GpcLocalCgaId",
    "SR_PM",
    "SR_SNAP_PM",
];

/// One printed instruction.
pub struct Line<'a> {
    pub offset: usize,
    pub text: &'a str,
    mnemonic: &'a str,
    modifiers: Vec<&'a str>,
    operands: Vec<&'a str>,
}

impl<'a> Line<'a> {
    /// A line reads `/*0040*/ @P0 ATOMG.E.ADD PT, R2, [R4], R2 ;`.
    pub fn parse(line: &'a str) -> Option<Self> {
        let (offset, rest) = line.trim_start().strip_prefix("/*")?.split_once("*/")?;
        let text = rest.split_once(';')?.0.trim();
        let mut words = text.split([' ', ',']).filter(|word| !word.is_empty() && !word.starts_with('@'));
        let mut name = words.next()?.split('.');
        Some(Self {
            offset: usize::from_str_radix(offset, 16).ok()?,
            text,
            mnemonic: name.next()?,
            modifiers: name.collect(),
            operands: words.collect(),
        })
    }

    /// Whether it reads a special register that has only a number, such as `SR137`.
    pub fn names_no_register(&self) -> bool {
        let is_number = |rest: &str| rest.parse::<u8>().is_ok();
        self.operands.iter().any(|operand| operand.strip_prefix("SR").is_some_and(is_number))
    }

    fn has_modifier(&self, starts: &[&str]) -> bool {
        self.modifiers.iter().any(|modifier| starts.iter().any(|start| modifier.starts_with(start)))
    }

    fn is_float_atomic(&self) -> bool {
        self.has_modifier(&["ADD", "F32ADD", "HPADD"])
            && self.has_modifier(&["F16", "BF16", "F32", "F64", "E4M3", "E5M2"])
    }

    fn takes_result(&self) -> bool {
        let destination = self.operands.iter().find(|operand| !operand.starts_with('P'));
        destination != Some(&"RZ")
    }

    fn adds_floats(&self) -> bool {
        match self.mnemonic {
            "FADD" | "DADD" | "HADD2" => true,
            "HFMA2" => !self.operands[1].contains("RZ") && !self.has_modifier(&["MMA"]),
            _ => false,
        }
    }

    pub fn variation(&self) -> Option<Variation> {
        match self.mnemonic {
            "RED" | "REDG" | "SURED" | "LDGMC" => self.is_float_atomic().then_some(FloatAtomics),
            "ATOM" | "ATOMG" | "ATOMS" | "SUATOM" => match () {
                _ if self.is_float_atomic() => Some(FloatAtomics),
                _ if self.has_modifier(&["ARRIVE"]) => None,
                _ => (self.has_modifier(&["CAS", "EXCH"]) || self.takes_result()).then_some(OrderedAtomics),
            },
            "UBLKRED" | "UTMAREDG" | "REDAS" | "UREDGR" => Some(BulkReduction),
            _ => VARYING_REGISTERS.iter().any(|register| self.text.contains(register)).then_some(Clock),
        }
    }
}

/// The variation of each function in the output of `cuobjdump -sass`.
pub fn functions(listing: &str) -> BTreeMap<&str, Option<Variation>> {
    let parts = listing.split("Function : ").skip(1);
    parts.map(|part| (part.lines().next().unwrap().trim(), function_variation(part))).collect()
}

fn function_variation(listing: &str) -> Option<Variation> {
    let lines = Vec::from_iter(listing.lines().filter_map(Line::parse));
    assert!(!lines.is_empty(), "no instruction in {listing}");
    let in_context = |(index, line): (usize, &Line<'_>)| {
        let before = &lines[index.saturating_sub(8)..index];
        let stores_sum = line.has_modifier(&["CAS"]) && before.iter().any(Line::adds_floats);
        if stores_sum { Some(FloatAtomics) } else { line.variation() }
    };
    lines.iter().enumerate().filter_map(in_context).min()
}
