//! Decides which GPU architectures a target is built for.

use crate::Request;
use cubinet_base::arch::{self, ArchRequest, Code};
use cubinet_base::{Place, Result};
use cubinet_manifest::At;
use cubinet_toolchain::Toolkit;
use std::cell::OnceCell;

/// Holds the list that counts against what the toolkit has, or is expected to have.
pub fn check_list(toolkit: &Toolkit, request: &Request, listed: &[At<ArchRequest>]) -> Result<()> {
    match &request.arch[..] {
        [] => toolkit
            .foresee(listed.iter().map(|entry| entry.value))
            .map_err(|(index, error)| error.at(&listed[index].place)),
        given => toolkit.foresee(given.iter().copied()).map_err(|(_, error)| error),
    }
}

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
        check_list(self.toolkit, self.request, listed)?;
        if !self.request.arch.is_empty() {
            return self.resolve(self.request.arch.iter().map(|request| (*request, None)).collect());
        }
        if self.wants_one && !self.local().is_empty() {
            // A listed `90a` has instructions that plain `90` lacks.
            let as_listed = |local: &Code| {
                let listed = listed
                    .iter()
                    .filter_map(|entry| if let ArchRequest::Code(code) = entry.value { Some(code.arch) } else { None });
                Code::machine(listed.filter(|arch| arch.number == local.arch.number).min().unwrap_or(local.arch))
            };
            return self
                .resolve(self.local().iter().map(|local| (ArchRequest::Code(as_listed(local)), None)).collect());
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
