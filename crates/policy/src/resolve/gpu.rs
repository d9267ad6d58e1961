//! The devices through which programs reach a GPU.

use super::Resolver;
use crate::{AbsPath, Access, Origin, Os, PolicyError, Rule};

impl Resolver<'_> {
    pub(super) fn add_gpus(&mut self) -> Result<(), PolicyError> {
        match self.site.os {
            Os::Linux => {}
            // Its drivers have no files.
            Os::Macos => return Ok(()),
            Os::Windows => return Err(PolicyError::GpuUnsupported),
        }
        let (dev, disk) = (AbsPath::unix_root().join("dev"), self.links.disk);
        // NVIDIA's driver, AMD's ROCm, and WSL's.
        let is_gpu = |name: &Vec<u8>| name.starts_with(b"nvidia") || matches!(&name[..], b"kfd" | b"dxg");
        let computing = disk.list(&dev).into_iter().filter(is_gpu).map(|name| dev.join(name));
        // The `card` devices beside these control the display.
        let rendering = disk.list(&dev.join("dri")).into_iter().filter(|name| name.starts_with(b"renderD"));
        for path in computing.chain(rendering.map(|name| dev.join("dri").join(name))) {
            if self.rules.deciding(&path).is_none_or(|rule| rule.access != Access::Deny) {
                let node = disk.node(&path);
                self.rules.set(Rule { path, access: Access::Write, origin: Origin::Flag("--gpu"), node });
            }
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use crate::{AbsPath, Access, MemoryDisk, Node, Os, Permissions, Policy, Site};

    #[test]
    fn only_the_devices_that_compute_are_granted_and_only_on_request() {
        let (mut disk, path) = (MemoryDisk::default(), |name: &str| AbsPath::unix_root().join(name));
        let devices = ["dev/nvidia0", "dev/kfd", "dev/dri/renderD128", "dev/dri/card0", "dev/sda"];
        disk.add(path("ws"), Node::Folder);
        devices.iter().for_each(|name| _ = disk.add(path(name), Node::Special));
        let granted = |gpu| {
            let site = Site::new(Os::Linux, path("ws"), path("home"));
            let policy = Policy::resolve(&Permissions { gpu, ..Permissions::default() }, &site, &disk).unwrap();
            devices.map(|name| policy.decide(&path(name)).access == Access::Write)
        };
        assert_eq!([granted(false), granted(true)], [[false; 5], [true, true, true, false, false]]);
    }
}
