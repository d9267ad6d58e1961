//! Windows Firewall, through COM.

use std::io;

use windows::Win32::Foundation::{ERROR_FILE_NOT_FOUND, S_OK, VARIANT_TRUE};
use windows::Win32::NetworkManagement::WindowsFirewall::{
    INetFwPolicy2, INetFwRule3, NET_FW_ACTION_BLOCK, NET_FW_MODIFY_STATE, NET_FW_MODIFY_STATE_INBOUND_BLOCKED,
    NET_FW_MODIFY_STATE_OK, NET_FW_PROFILE_TYPE2, NET_FW_PROFILE2_ALL, NET_FW_RULE_DIR_IN, NET_FW_RULE_DIR_OUT,
    NetFwPolicy2, NetFwRule,
};
use windows::Win32::System::Com::{CLSCTX_INPROC_SERVER, CoCreateInstance};
use windows::core::{BSTR, Interface};

use super::com::Apartment;
use crate::setup::FirewallRule;

/// The firewall's local policy.
#[derive(Debug)]
pub struct Firewall {
    policy: INetFwPolicy2,
    /// It comes last, so that it outlives the policy.
    _com: Apartment,
}

impl Firewall {
    /// Connects to the firewall service.
    pub fn open() -> io::Result<Self> {
        let com = Apartment::enter()?;
        // SAFETY: COM is initialised.
        Ok(Self { policy: unsafe { CoCreateInstance(&NetFwPolicy2, None, CLSCTX_INPROC_SERVER) }?, _com: com })
    }

    fn find(&self, name: &str) -> io::Result<Option<INetFwRule3>> {
        // SAFETY: calls on live COM objects.
        match unsafe { self.policy.Rules()?.Item(&BSTR::from(name)) } {
            Ok(rule) => Ok(Some(rule.cast()?)),
            Err(error) if error.code() == ERROR_FILE_NOT_FOUND.to_hresult() => Ok(None),
            Err(error) => Err(error.into()),
        }
    }

    /// The rule called `name`, if it is an enabled block that nothing narrows but what [`FirewallRule`] holds.
    pub fn rule(&self, name: &str) -> io::Result<Option<FirewallRule>> {
        let Some(rule) = self.find(name)? else { return Ok(None) };
        // SAFETY: calls on a live COM object.
        unsafe {
            let blocks = rule.Enabled()?.as_bool() && rule.Action()? == NET_FW_ACTION_BLOCK;
            // As a service's name, `*` means services only.
            let every_program = rule.ApplicationName()?.is_empty() && rule.ServiceName()?.is_empty();
            let places = [rule.LocalAddresses()?, rule.LocalPorts()?, rule.InterfaceTypes()?];
            let everywhere = rule.Profiles()? & 0x7 == 0x7 && places.iter().all(means_any);
            let stored = FirewallRule {
                name: name.to_owned(),
                outbound: rule.Direction()? == NET_FW_RULE_DIR_OUT,
                protocol: rule.Protocol()?,
                addresses: rule.RemoteAddresses()?.to_string(),
                ports: Some(rule.RemotePorts()?).filter(|ports| !means_any(ports)).map(|ports| ports.to_string()),
                users: rule.LocalUserAuthorizedList()?.to_string(),
            };
            Ok((blocks && every_program && everywhere).then_some(stored))
        }
    }

    /// Adds `wanted`, in place of any rule of its name.
    pub fn put(&self, wanted: &FirewallRule) -> io::Result<()> {
        // SAFETY: calls on live COM objects.
        unsafe {
            let rule: INetFwRule3 = CoCreateInstance(&NetFwRule, None, CLSCTX_INPROC_SERVER)?;
            rule.SetName(&BSTR::from(&wanted.name))?;
            rule.SetDescription(&BSTR::from(
                "Keeps sandboxed commands offline. Remove it with: hedgerow setup --remove",
            ))?;
            rule.SetDirection(if wanted.outbound { NET_FW_RULE_DIR_OUT } else { NET_FW_RULE_DIR_IN })?;
            rule.SetAction(NET_FW_ACTION_BLOCK)?;
            // Ports are refused until the protocol is set.
            rule.SetProtocol(wanted.protocol)?;
            wanted.ports.iter().try_for_each(|ports| rule.SetRemotePorts(&BSTR::from(ports)))?;
            rule.SetRemoteAddresses(&BSTR::from(&wanted.addresses))?;
            rule.SetLocalUserAuthorizedList(&BSTR::from(&wanted.users))?;
            rule.SetProfiles(NET_FW_PROFILE2_ALL.0)?;
            rule.SetEnabled(VARIANT_TRUE)?;
            self.delete(&wanted.name)?;
            Ok(self.policy.Rules()?.Add(&rule)?)
        }
    }

    /// Removes the rule called `name`. It has no effect if there is none.
    pub fn delete(&self, name: &str) -> io::Result<()> {
        // SAFETY: calls on live COM objects.
        Ok(unsafe { self.policy.Rules()?.Remove(&BSTR::from(name)) }?)
    }

    /// Whether the firewall is on for every profile in use.
    pub fn is_on(&self) -> io::Result<bool> {
        // SAFETY: calls on a live COM object.
        unsafe {
            let current = self.policy.CurrentProfileTypes()?;
            let mut profiles = [1, 2, 4].into_iter().filter(|profile| current & profile != 0).map(NET_FW_PROFILE_TYPE2);
            profiles.try_fold(true, |on, profile| Ok(on && self.policy.get_FirewallEnabled(profile)?.as_bool()))
        }
    }

    /// Whether group policy lets local rules take effect on every profile in use.
    pub fn honours_local_rules(&self) -> io::Result<bool> {
        let mut state = NET_FW_MODIFY_STATE::default();
        // SAFETY: a call on a live COM object. The wrapper would hide S_FALSE, which means "on some profiles only".
        let result = unsafe { (self.policy.vtable().LocalPolicyModifyState)(self.policy.as_raw(), &mut state) };
        result.ok()?;
        // "Block all incoming connections" overrides only rules that allow.
        Ok(result == S_OK && [NET_FW_MODIFY_STATE_OK, NET_FW_MODIFY_STATE_INBOUND_BLOCKED].contains(&state))
    }
}

fn means_any(value: &BSTR) -> bool {
    ["", "*", "All"].contains(&value.to_string().as_str())
}
