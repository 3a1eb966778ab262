//! A digest of LLVM bitcode that leaves out where the source stood.
//!
//! `cicc`'s front end records lines, columns and paths for the optimiser's messages, even without debug
//! information. The format is that of <https://llvm.org/docs/BitCodeFormat.html>.

use cubinet_base::{Digest, Hasher};
use std::collections::HashMap;
use std::rc::Rc;

mod block {
    pub const INFO: u64 = 0;
    pub const MODULE: u64 = 8;
    pub const CONSTANTS: u64 = 11;
    pub const FUNCTION: u64 = 12;
    pub const VALUE_SYMBOLS: u64 = 14;
    pub const METADATA: u64 = 15;
}

const DEEPEST_BLOCK: usize = 16;

#[derive(Clone, Copy)]
enum Operand {
    Literal(u64),
    Fixed(u32),
    Variable(u32),
    Array,
    Char6,
    Blob,
}

type Abbreviation = Rc<[Operand]>;

struct Bits<'a> {
    bytes: &'a [u8],
    position: usize,
}

impl<'a> Bits<'a> {
    fn fixed(&mut self, width: u32) -> Option<u64> {
        let (start, end) = (self.position, self.position + width as usize);
        if width > 32 {
            return None;
        }
        let bytes = self.bytes.get(start / 8..end.div_ceil(8))?;
        self.position = end;
        Some(bytes.iter().rev().fold(0, |word, byte| word << 8 | u64::from(*byte)) >> (start % 8) & ((1 << width) - 1))
    }

    fn variable(&mut self, width: u32) -> Option<u64> {
        let more = 1u64.checked_shl(width.checked_sub(1).filter(|bits| *bits > 0)?)?;
        let mut value = 0;
        for shift in (0..64).step_by(width as usize - 1) {
            let piece = self.fixed(width)?;
            value |= (piece & !more) << shift;
            if piece & more == 0 {
                return Some(value);
            }
        }
        None
    }

    /// A count of things that each take at least one of the bits that are left.
    fn count(&mut self, width: u32) -> Option<usize> {
        usize::try_from(self.variable(width)?).ok().filter(|count| *count <= self.bytes.len() * 8)
    }

    fn align(&mut self) {
        self.position = self.position.next_multiple_of(32);
    }

    fn scalar(&mut self, operand: Operand) -> Option<u64> {
        match operand {
            Operand::Literal(value) => Some(value),
            Operand::Fixed(0) | Operand::Variable(0) => Some(0),
            Operand::Fixed(width) => self.fixed(width),
            Operand::Variable(width) => self.variable(width),
            Operand::Char6 => b"abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789._"
                .get(self.fixed(6)? as usize)
                .map(|c| u64::from(*c)),
            Operand::Array | Operand::Blob => None,
        }
    }

    fn abbreviation(&mut self) -> Option<Abbreviation> {
        let count = self.count(5)?;
        let operand = |_| match self.fixed(1)? {
            1 => Some(Operand::Literal(self.variable(8)?)),
            _ => match self.fixed(3)? {
                1 => Some(Operand::Fixed(self.variable(5)?.try_into().ok()?)),
                2 => Some(Operand::Variable(self.variable(5)?.try_into().ok()?)),
                3 => Some(Operand::Array),
                4 => Some(Operand::Char6),
                5 => Some(Operand::Blob),
                _ => None,
            },
        };
        (0..count).map(operand).collect()
    }

    /// Reads a record's code and values into `values`, and returns its blob.
    fn record(&mut self, abbreviation: Option<&[Operand]>, values: &mut Vec<u64>) -> Option<&'a [u8]> {
        values.clear();
        let Some(abbreviation) = abbreviation else {
            values.push(self.variable(6)?);
            for _ in 0..self.count(6)? {
                values.push(self.variable(6)?);
            }
            return Some(&[]);
        };
        for (index, operand) in abbreviation.iter().enumerate() {
            match operand {
                Operand::Array => {
                    for _ in 0..self.count(6)? {
                        values.push(self.scalar(*abbreviation.get(index + 1)?)?);
                    }
                    break;
                }
                Operand::Blob => {
                    let length = self.count(6)?;
                    self.align();
                    let blob = self.bytes.get(self.position / 8..)?.get(..length)?;
                    self.position += length * 8;
                    self.align();
                    return Some(blob);
                }
                scalar => values.push(self.scalar(*scalar)?),
            }
        }
        Some(&[])
    }
}

struct Reader<'a> {
    bits: Bits<'a>,
    /// The values of all constants, as bytes.
    constants: Vec<u8>,
    hasher: Hasher,
    inherited: HashMap<u64, Vec<Abbreviation>>,
    /// The positions in this function, numbered as they come, so that it still counts which are equal.
    positions: HashMap<(u64, u64), u64>,
}

impl Reader<'_> {
    fn block(&mut self, depth: usize) -> Option<()> {
        let (id, width) =
            (self.bits.variable(8)?, u32::try_from(self.bits.variable(4)?).ok().filter(|width| *width >= 2)?);
        self.bits.align();
        if depth >= DEEPEST_BLOCK {
            return None;
        }
        self.bits.fixed(32)?;
        self.hasher.field("block").field(id.to_le_bytes());
        if id == block::FUNCTION {
            self.positions.clear();
        }
        let mut abbreviations = self.inherited.get(&id).cloned().unwrap_or_default();
        let (mut values, mut bytes, mut described) = (Vec::new(), Vec::new(), 0);
        loop {
            match self.bits.fixed(width)? {
                0 => break,
                1 => self.block(depth + 1)?,
                2 if id == block::INFO => self.inherited.entry(described).or_default().push(self.bits.abbreviation()?),
                2 => abbreviations.push(self.bits.abbreviation()?),
                kind => {
                    let abbreviation = if kind == 3 { None } else { Some(&**abbreviations.get(kind as usize - 4)?) };
                    let blob = self.bits.record(abbreviation, &mut values)?;
                    if let (block::INFO, [1, block, ..]) = (id, &values[..]) {
                        described = *block;
                    }
                    if id == block::CONSTANTS {
                        self.constants.extend(values.iter().map(|value| *value as u8).chain(blob.iter().copied()));
                    }
                    let blob = self.forget_positions(id, &mut values, blob)?;
                    bytes.clear();
                    bytes.extend(values.iter().flat_map(|value| value.to_le_bytes()));
                    self.hasher.field(&bytes).field(blob);
                }
            }
        }
        self.bits.align();
        self.hasher.field("end");
        Some(())
    }

    /// Blanks lines and columns, and the offsets that move with their sizes. Returns what is left of the blob.
    fn forget_positions<'b>(&mut self, block: u64, values: &mut Vec<u64>, blob: &'b [u8]) -> Option<&'b [u8]> {
        match (block, &mut values[..]) {
            // An instruction's location, and DILocation.
            (block::FUNCTION, [35, line, column, ..]) | (block::METADATA, [7, _, line, column, ..]) => {
                let next = self.positions.len() as u64;
                (*line, *column) = (*self.positions.entry((*line, *column)).or_insert(next), 0);
            }
            // DISubprogram with its line and its body's. Before LLVM 8, two switches stood between them.
            (block::METADATA, [21, form, _, _, _, _, a, _, b, ..]) if *form & 4 != 0 => (*a, *b) = (0, 0),
            (block::METADATA, [21, _, _, _, _, _, a, _, _, _, b, ..]) => (*a, *b) = (0, 0),
            // DILexicalBlock.
            (block::METADATA, [22, _, _, _, a, b, ..]) => (*a, *b) = (0, 0),
            // Offsets: of the symbol table, of each function, and of metadata.
            (block::MODULE, [13, ..]) | (block::METADATA, [38 | 39, ..]) => values.truncate(1),
            (block::VALUE_SYMBOLS, [3, _, offset, ..]) => *offset = 0,
            // Strings, which hold the files' paths: their lengths, then their text.
            (block::METADATA, [35, count, offset]) => {
                let (lengths, mut text) = blob.split_at_checked(usize::try_from(std::mem::take(offset)).ok()?)?;
                let mut lengths = Bits { bytes: lengths, position: 0 };
                for _ in 0..*count {
                    let string;
                    (string, text) = text.split_at_checked(usize::try_from(lengths.variable(6)?).ok()?)?;
                    // The bitcode may have come from another checkout, whose roots are not known.
                    self.hasher.field(if string.starts_with(b"/") { b"/" } else { string });
                }
                return Some(&[]);
            }
            _ => {}
        }
        Some(blob)
    }
}

/// `None` if `bytes` is not bitcode.
pub fn digest_without_positions(bytes: &[u8]) -> Option<Digest> {
    Some(read(bytes)?.hasher.finish())
}

/// Whether a string of the program holds `text`. What is not bitcode may hold anything.
pub fn has_constant_with(bytes: &[u8], text: &str) -> bool {
    read(bytes).is_none_or(|reader| memchr::memmem::find(&reader.constants, text.as_bytes()).is_some())
}

fn read(bytes: &[u8]) -> Option<Reader<'_>> {
    let bits = Bits { bytes: bytes.strip_prefix(b"BC\xc0\xde")?, position: 0 };
    let mut reader = Reader {
        bits,
        constants: Vec::new(),
        hasher: Hasher::new("bitcode"),
        inherited: HashMap::new(),
        positions: HashMap::new(),
    };
    while reader.bits.position < reader.bits.bytes.len() * 8 {
        reader.bits.fixed(2).filter(|kind| *kind == 1)?;
        reader.block(0)?;
    }
    Some(reader)
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    /// One block with unabbreviated records.
    fn bitcode(block: u64, records: &[Vec<u64>]) -> Vec<u8> {
        let mut bits = Vec::new();
        let fixed =
            |bits: &mut Vec<bool>, value: u64, width: u32| bits.extend((0..width).map(|bit| value >> bit & 1 == 1));
        for (value, width) in [(1, 2), (block, 8), (2, 4), (0, 18), (0, 32)] {
            fixed(&mut bits, value, width);
        }
        for record in records {
            fixed(&mut bits, 3, 2);
            for mut value in [record[0], record.len() as u64 - 1].into_iter().chain(record[1..].iter().copied()) {
                while value >= 32 {
                    fixed(&mut bits, value & 31 | 32, 6);
                    value >>= 5;
                }
                fixed(&mut bits, value, 6);
            }
        }
        bits.resize((bits.len() + 2).next_multiple_of(32), false);
        let bytes = bits.chunks(8).map(|byte| byte.iter().rev().fold(0, |sum, bit| sum << 1 | u8::from(*bit)));
        b"BC\xc0\xde".iter().copied().chain(bytes).collect()
    }

    fn digest(records: &[Vec<u64>]) -> Digest {
        digest_without_positions(&bitcode(block::FUNCTION, records)).unwrap()
    }

    #[test]
    fn locations_move_freely_but_instructions_do_not() {
        let function = |operand, line| digest(&[vec![2, operand], vec![35, line, 4, 1, 0]]);
        assert_eq!(function(7, 3), function(7, 90_000));
        assert_ne!(function(7, 3), function(u64::MAX, 3));
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(9), ..Default::default() })]

        #[test]
        fn damaged_bitcode_is_read_without_a_panic_and_cut_bitcode_is_refused(
            records in prop::collection::vec(prop::collection::vec(0..40u64, 1..6), 1..8),
            flips in prop::collection::vec((4..60usize, any::<u8>()), 1..4),
        ) {
            let mut bytes = bitcode(block::METADATA, &records);
            prop_assert_eq!(digest_without_positions(&bytes[..bytes.len() - 4]), None);
            for (index, flip) in flips {
                bytes.get_mut(index).into_iter().for_each(|byte| *byte ^= flip);
            }
            digest_without_positions(&bytes);
        }
    }

    #[test]
    fn fuzz_bitcode() {
        let records: Vec<Vec<u64>> = (1..40).map(|code| vec![code, code * 7, 3, 1, 0, 1 << code]).collect();
        for block in [0, block::FUNCTION, block::METADATA] {
            let whole = bitcode(block, &records[..if block == 0 { 1 } else { records.len() }]);
            cubinet_fuzz::bytes(&whole, |bytes| {
                let digest = digest_without_positions(bytes);
                assert!(digest.is_none() || bytes.starts_with(b"BC"));
                digest.is_some()
            });
        }
    }
}
