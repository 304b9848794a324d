# SPDX-License-Identifier: LGPL-2.1-or-later
Name:           larsd
Version:        0.2.0
Release:        1%{?dist}
Summary:        Lifetime-aware placement of libvirt virtual machines
License:        LGPL-2.1-or-later
Source0:        %{name}-%{version}.tar.xz

BuildRequires:  gawk
BuildRequires:  gcc
BuildRequires:  lowdown
BuildRequires:  make
BuildRequires:  pkgconfig(glib-2.0) >= 2.68
BuildRequires:  pkgconfig(gnutls) >= 3.7
BuildRequires:  pkgconfig(json-c) >= 0.14
BuildRequires:  pkgconfig(libnl-route-3.0)
BuildRequires:  pkgconfig(libsystemd) >= 249
BuildRequires:  pkgconfig(libtirpc)
BuildRequires:  pkgconfig(libvirt) >= 8.0
BuildRequires:  pkgconfig(libxml-2.0)
BuildRequires:  pkgconfig(smartcols)
BuildRequires:  pkgconfig(sqlite3) >= 3.34
BuildRequires:  pkgconfig(zlib)
BuildRequires:  python3-devel
BuildRequires:  systemd-rpm-macros
# For the tests
BuildRequires:  dbus-daemon
BuildRequires:  gnutls-utils
BuildRequires:  jq
BuildRequires:  man-db
BuildRequires:  pkgconfig(cmocka)
BuildRequires:  python3
BuildRequires:  systemd
BuildRequires:  zsh

Requires:       dbus
Requires:       gnutls-utils
Requires:       libvirt-client
Requires:       libvirt-daemon-driver-qemu >= 8.0
Requires:       libvirt-daemon-driver-storage-core
Requires:       polkit
Requires:       tar
Requires:       util-linux
Suggests:       cockpit-larsd
%{?systemd_requires}

%description
larsd runs on every KVM host of a libvirt fleet. It learns how long virtual
machines live, and moves one only when the move will pay for itself over the
life that the machine has left. That empties hosts with few migrations.

There is no central server. Until it is told to act, larsd only advises.

%package -n cockpit-larsd
Summary:        Cockpit page for a fleet of libvirt hosts that run larsd
BuildArch:      noarch
Requires:       %{name} >= %{version}-%{release}
Requires:       cockpit-bridge >= 264
Recommends:     cockpit

%description -n cockpit-larsd
This page in the Cockpit web console shows every host of the fleet with its
virtual machines, and can move them, drain a host, and recover a dead one.

%package -n python3-larsd-nova
Summary:        Weigher that has OpenStack Nova follow larsd's advice
BuildArch:      noarch
Requires:       openssh-clients
Requires:       python3-jeepney
Requires:       python3-nova
Requires:       python3-oslo-config

%description -n python3-larsd-nova
With this weigher, Nova's scheduler prefers the hosts that larsd advises.
Install it on the controllers. They need neither larsd nor libvirt.

%prep
%autosetup

%build
%configure --runstatedir=/run --docdir=%{_docdir}/%{name}
%make_build

%install
%make_install systemdunitdir=%{_unitdir}
install -D -m 644 -t %{buildroot}%{python3_sitelib}/larsd_nova weigher/larsd_nova/*.py weigher/larsd_nova/py.typed

%check
%make_build check

%post
# No packaged file belongs to the users, so they needn't exist any sooner.
systemd-sysusers %{_sysusersdir}/larsd.conf || :
busctl call org.freedesktop.DBus /org/freedesktop/DBus org.freedesktop.DBus ReloadConfig 2>/dev/null || :
# Only the agent follows the system's presets. The other units are off until the operator enables them.
%systemd_post larsd.service
# libvirt looks for hooks when it starts or reloads. A reload leaves VMs and clients alone.
for unit in libvirtd.service virtqemud.service; do
    if systemctl --quiet is-active $unit 2>/dev/null; then
        systemctl reload $unit || :
    fi
done

%preun
# After an upgrade the new agent takes up any open move. After a removal nothing would.
if [ $1 -eq 0 ]; then
    %{_libexecdir}/larsd/await-moves || exit 1
fi
%systemd_preun larsd.service larsd-drain.service larsd-train.service larsd-train.timer
%systemd_preun larsd-proxy.socket larsd-proxy.service

%postun
%systemd_postun_with_restart larsd.service larsd-proxy.service

%files
%license COPYING
%doc %{_docdir}/%{name}
%dir %{_sysconfdir}/larsd
%config(noreplace) %{_sysconfdir}/larsd/larsd.conf
%dir %{_sysconfdir}/libvirt/hooks
%dir %{_sysconfdir}/libvirt/hooks/qemu.d
%{_sysconfdir}/libvirt/hooks/qemu.d/larsd-hook
%{_bindir}/larsctl
%{_sbindir}/larsd
%{_sbindir}/larsd-proxy
%{_libexecdir}/larsd
%{_unitdir}/larsd.service
%{_unitdir}/larsd-drain.service
%{_unitdir}/larsd-proxy.service
%{_unitdir}/larsd-proxy.socket
%{_unitdir}/larsd-train.service
%{_unitdir}/larsd-train.timer
%{_sysusersdir}/larsd.conf
%{_prefix}/lib/systemd/catalog/larsd.catalog
%{_datadir}/bash-completion
%{_datadir}/dbus-1/*/org.larsd.*
%{_datadir}/polkit-1/actions/org.larsd.Agent1.policy
%{_datadir}/polkit-1/rules.d/50-larsd-proxy.rules
%{_datadir}/zsh
%{_mandir}/man?/*

%files -n cockpit-larsd
%license COPYING
%{_datadir}/cockpit/larsd
%{_datadir}/metainfo/org.larsd.cockpit_larsd.metainfo.xml

%files -n python3-larsd-nova
%license COPYING
%{python3_sitelib}/larsd_nova

%changelog
* Thu Dec 31 2026 Larsd maintainers <maintainers@users.noreply.larsd.example> - 0.2.0-1
- Update to 0.2.0, and add the packages cockpit-larsd and python3-larsd-nova

* Fri Dec 25 2026 Larsd maintainers <maintainers@users.noreply.larsd.example> - 0.1.0-1
- Package larsd
