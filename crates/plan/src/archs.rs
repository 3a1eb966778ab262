//! Decides which GPU architectures a target is built for.

use crate::Request;
use cubinet_base::arch::{self, ArchRequest, Code};
use cubinet_base::{Place, Result};
use cubinet_manifest::At;
use cubinet_toolchain::Toolkit;
use std::cell::OnceCell;

pub struct ArchChoice<'a> {
    pub toolkit: &'a Toolkit,
    pub request: &'a Request,
    /// Whether one architecture will do: the local GPU's, or else the first.
    pub wants_one: bool,
    /// Asking the driver is slow.
    pub local: OnceCell<Vec<Code>>,
}

impl<'a> ArchChoice<'a> {
    pub fn new(toolkit: &'a Toolkit, request: &'a Request, wants_one: bool) -> Self {
        Self { toolkit, request, wants_one, local: OnceCell::new() }
    }

    /// `listed` is the manifest's list, which the command line's replaces.
    pub fn codes(&self, listed: &[At<ArchRequest>]) -> Result<Vec<Code>> {
        if !self.request.arch.is_empty() {
            return self.resolve(self.request.arch.iter().map(|request| (*request, None)).collect());
        }
        if self.wants_one && !self.local().is_empty() {
            return self.resolve(vec![(ArchRequest::Native, None)]);
        }
        let codes = match listed {
            [] => self.toolkit.default_codes(),
            _ => self.resolve(listed.iter().map(|entry| (entry.value, Some(&entry.place))).collect())?,
        };
        Ok(if self.wants_one { codes.iter().take(1).map(|code| Code::machine(code.arch)).collect() } else { codes })
    }

    fn local(&self) -> &[Code] {
        self.local.get_or_init(|| self.toolkit.local_archs().into_iter().map(Code::machine).collect())
    }

    fn resolve(&self, requests: Vec<(ArchRequest, Option<&Place>)>) -> Result<Vec<Code>> {
        let has_explicit = requests.iter().any(|(request, _)| *request != ArchRequest::Native);
        let mut codes = Vec::new();
        for (request, place) in requests {
            let requests = match request {
                ArchRequest::Native if has_explicit || !self.local().is_empty() => {
                    self.local().iter().copied().map(ArchRequest::Code).collect()
                }
                other => vec![other],
            };
            for request in requests {
                codes.extend(self.toolkit.resolve(request).map_err(|error| error.at(place))?);
            }
        }
        Ok(arch::merge(codes))
    }
}

/// nvcc's options for `codes`. `machine` is `sm`, or `lto` for code that is compiled at the device link.
pub fn gencodes(codes: &[Code], machine: &str) -> Vec<String> {
    let of = |code: &Code| {
        let kinds = [code.machine.then_some(machine), code.ptx.then_some("compute")];
        kinds.map(|kind| Some(format!("-gencode=arch=compute_{0},code={1}_{0}", code.arch, kind?)))
    };
    codes.iter().flat_map(of).flatten().collect()
}
