//! Steps that make static libraries.
//!
//! An archive with relocatable device code holds a device link for users who make none. It is a member of its own,
//! which the linker takes only if nothing before it has covered the archive's objects.

use super::link::Closure;
use super::{Plan, Step};
use cubinet_base::{Result, paths, strings, unique};
use cubinet_manifest::{Library, Linkage};
use cubinet_project::uses::Use;
use std::collections::BTreeSet;

/// Static libraries that share relocatable device code without one using the other. Their own device links cannot be in
/// one program, so the files that `install` writes name one archive of them all, with one device link.
#[derive(Clone, Debug)]
pub struct JointArchive {
    pub libraries: Vec<usize>,
    pub file: String,
}

/// The libraries of one device link.
struct Cover {
    /// Those whose archive would hold it.
    holders: BTreeSet<usize>,
    parts: BTreeSet<usize>,
}

impl Plan<'_> {
    /// Where a target of this build links the archive, that target's device link covers it. Otherwise, and for
    /// `install`, the archive holds a device link of its own, so that a plain C++ linker can use it.
    pub(super) fn static_library(
        &mut self,
        index: usize,
        library: &Library,
        closure: &Closure,
        is_linked_here: bool,
    ) -> Result<String> {
        let unit = &self.workspace.units[index];
        let (output, mut objects) = (self.product(unit, Linkage::Static), self.objects[index].all.clone());
        let wants_own = library.device_link && !self.objects[index].relocatable.is_empty();
        let mut standalone = output.clone();
        if is_linked_here || !wants_own {
            self.archive(index, &output, objects.clone())?;
            standalone = format!("{}/{}", self.object_folder(unit), paths::name(&output));
        }
        if wants_own {
            objects.extend(self.spare_device_link(index, closure, &self.object_folder(unit))?);
            self.archive(index, &standalone, objects)?;
            self.standalone_archives.insert(index, standalone);
        }
        Ok(output)
    }

    /// nvlink passes over every object that the section `__nv_module_id` of another names as linked. Under another
    /// name the section lets a user's device link take the objects, and call their device functions.
    fn spare_device_link(&mut self, index: usize, closure: &Closure, folder: &str) -> Result<Option<String>> {
        let Some(linked) = self.device_link(index, closure, folder)? else { return Ok(None) };
        if self.workspace.host.is_msvc() {
            return Ok(Some(linked));
        }
        let spare = format!("{folder}/spare-device-link.o");
        let args = strings(["--rename-section", "__nv_module_id=.rodata.nv_module_id", &linked, &spare]);
        let step = self.link_step(index, &self.workspace.host.objcopy(), args, &spare);
        self.add(Step { verb: "Copied", inputs: vec![linked], ..step })?;
        Ok(Some(spare))
    }

    fn archive(&mut self, index: usize, output: &str, objects: Vec<String>) -> Result<()> {
        let mut args = match self.workspace.host.is_msvc() {
            true => self.msvc_archive_args(&self.workspace.units[index], output),
            false => strings([super::ARCHIVE_MODE, output]),
        };
        args.extend(objects.iter().cloned());
        let step = self.link_step(index, &self.workspace.host.programs.archiver, args, output);
        self.add(Step { verb: "Archived", inputs: objects, ..step })
    }

    /// Plans the joint archives of the installed libraries. `closures` are by target.
    pub(super) fn join_archives(&mut self, closures: &[Closure]) -> Result<()> {
        if self.workspace.host.is_msvc() {
            return Ok(());
        }
        for Cover { holders, .. } in self.covers(closures).into_iter().filter(|cover| cover.holders.len() > 1) {
            let libraries = Vec::from_iter(holders);
            let uses: Vec<Use> = libraries.iter().map(|library| Use::Library(*library, Linkage::Static)).collect();
            let (first, closure) =
                (&self.workspace.units[libraries[0]], self.closure(libraries[0], uses.iter(), false)?);
            let folder = format!("{}/joint", self.object_folder(first));
            let mut objects = unique(libraries.iter().flat_map(|library| self.objects[*library].all.clone()));
            objects.extend(self.spare_device_link(libraries[0], &closure, &folder)?);
            // Libraries that define the same symbols fail here, in a link that the manifest does not show.
            if let Some(step) = self.writers.get(&format!("{folder}/device-link.o")) {
                let names: Vec<&str> = libraries.iter().map(|library| self.workspace.units[*library].name()).collect();
                self.steps[*step].label =
                    format!("the joint device code of {} (`device-link = false` leaves one out)", names.join(", "));
            }
            let file = format!("{folder}/lib{}-joint.a", first.name());
            self.archive(libraries[0], &file, objects)?;
            self.joint_archives.push(JointArchive { libraries, file });
        }
        Ok(())
    }

    /// Device links of which any two are apart, or one within the other.
    fn covers(&self, closures: &[Closure]) -> Vec<Cover> {
        let mut covers = Vec::new();
        for (index, kind) in self.workspace.installed_libraries() {
            if kind == Linkage::Static && self.standalone_archives.contains_key(&index) {
                let parts = closures[index].parts(index).into_iter();
                let parts = parts.filter(|part| !self.objects[*part].relocatable.is_empty());
                covers.push(Cover { holders: [index].into(), parts: parts.collect() });
            }
        }
        loop {
            let mut pairs = (0..covers.len()).flat_map(|second| (0..second).map(move |first| (first, second)));
            let Some((first, second)) = pairs.find(|(first, second)| self.must_join(&covers[*first], &covers[*second]))
            else {
                return covers;
            };
            let Cover { holders, parts } = covers.remove(second);
            covers[first].holders.extend(holders);
            covers[first].parts.extend(parts);
        }
    }

    fn must_join(&self, first: &Cover, second: &Cover) -> bool {
        let (units, a, b) = (&self.workspace.units, &first.parts, &second.parts);
        if a.is_disjoint(b) || a.is_subset(b) || b.is_subset(a) {
            return false;
        }
        // Variants of one library, for other GPUs or from the same sources, are not meant for one program.
        let sources = |parts: BTreeSet<usize>| -> BTreeSet<_> {
            let of = |part: usize| units[part].sources.iter().map(move |source| (units[part].project, &source.value));
            parts.into_iter().flat_map(of).collect()
        };
        let mut holders = first.holders.iter().zip(&second.holders);
        holders.all(|(one, other)| units[*one].codes == units[*other].codes)
            && sources(a - b).is_disjoint(&sources(b - a))
    }
}
