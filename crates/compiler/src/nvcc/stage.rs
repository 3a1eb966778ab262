//! One command of a compile, with the files that it reads and writes.

use cubinet_engine::Cost;

/// Stands for the working folder and its slash in arguments, so that keys do not hold its name.
pub const SCRATCH: &str = "\u{2}";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Preprocess,
    /// `cudafe++`: CUDA C++ to the host's C++.
    HostFrontEnd,
    /// All of `cicc`: CUDA C++ to PTX.
    Cicc,
    /// The first half of `cicc`: CUDA C++ to bitcode.
    DeviceFrontEnd,
    /// The second half of `cicc`: bitcode to PTX.
    Optimiser,
    Ptxas,
    Fatbinary,
    /// `fatbinary` with no images, for the C text that wraps them.
    FatbinWrapper,
    /// The host compiler, to an object or to assembly.
    Host,
    Assemble,
}

impl Kind {
    /// The key under `stage_runs` and `stage_hits` in the statistics.
    pub fn name(self) -> &'static str {
        match self {
            Self::Preprocess => "preprocess",
            Self::HostFrontEnd => "cudafe++",
            Self::Cicc | Self::DeviceFrontEnd => "cicc",
            Self::Optimiser => "cicc-optimiser",
            Self::Ptxas => "ptxas",
            Self::Fatbinary => "fatbinary",
            Self::FatbinWrapper => "fatbinary-wrapper",
            Self::Host => "host",
            Self::Assemble => "assemble",
        }
    }

    /// Whether no trace of the sources' positions reaches this stage, debug information aside.
    pub fn is_past_positions(self) -> bool {
        matches!(self, Self::Ptxas | Self::Fatbinary | Self::FatbinWrapper)
    }

    /// Whether the host compiler makes the object in it.
    pub fn is_hosts(self) -> bool {
        matches!(self, Self::Host | Self::Assemble)
    }

    /// Whether it is done sooner than a worker or a shared cache could be asked.
    pub fn is_quick(self) -> bool {
        matches!(self, Self::Fatbinary | Self::FatbinWrapper | Self::Assemble)
    }

    /// Stands for the size of a stage's input until there is one. With these the host's chain starts first: it is
    /// one long stage, while the architectures' chains can fill the other cores.
    pub fn typical_bytes(self) -> u64 {
        if matches!(self, Self::Optimiser | Self::Ptxas) { 256 << 10 } else { 2 << 20 }
    }

    /// A first estimate from the bytes read, on the high side for memory. Measurements replace it.
    pub fn guess(self, bytes: u64) -> Cost {
        // Milliseconds and megabytes: at least, then for each megabyte read.
        let (millis, millis_each, megabytes, megabytes_each) = match self {
            Self::Preprocess => (200, 0, 100, 0),
            Self::HostFrontEnd => (100, 280, 150, 50),
            Self::DeviceFrontEnd => (100, 280, 80, 55),
            Self::Cicc => (1000, 400, 150, 55),
            Self::Optimiser => (50, 2500, 80, 100),
            Self::Ptxas => (30, 1500, 40, 60),
            Self::Fatbinary | Self::FatbinWrapper | Self::Assemble => (10, 20, 20, 8),
            Self::Host => (100, 1200, 60, 40),
        };
        Cost { millis: millis + ((millis_each * bytes) >> 20), memory: (megabytes << 20) + megabytes_each * bytes }
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Stage {
    pub kind: Kind,
    pub arch: Option<String>,
    pub program: String,
    pub args: Vec<String>,
    /// Names in the working folder.
    pub reads: Vec<String>,
    pub writes: Vec<String>,
}

impl Stage {
    pub fn has(&self, option: &str) -> bool {
        self.args.iter().any(|arg| arg == option)
    }

    /// The argument after `option`.
    pub fn value(&self, option: &str) -> Option<&str> {
        self.args.windows(2).find(|pair| pair[0] == option).map(|pair| pair[1].as_str())
    }

    pub fn set_value(&mut self, option: &str, value: String) {
        if let Some(arg) = self.args.iter_mut().skip_while(|arg| *arg != option).nth(1) {
            *arg = value;
        }
    }

    /// Replaces a file that the stage reads or writes.
    pub fn rename(&mut self, old: &str, new: &str) {
        for name in self.reads.iter_mut().chain(&mut self.writes).filter(|name| *name == old) {
            *name = new.to_owned();
        }
        for arg in &mut self.args {
            if let Some(before) = arg.strip_suffix(&in_scratch(old)) {
                *arg = format!("{before}{}", in_scratch(new));
            }
        }
    }
}

pub fn in_scratch(name: &str) -> String {
    format!("{SCRATCH}{name}")
}
