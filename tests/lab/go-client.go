// SPDX-License-Identifier: LGPL-2.1-or-later

// A client of libvirt that doesn't use its C library. It makes the calls with which Terraform's provider creates,
// reads and deletes a volume and a VM. Like Terraform, it remembers only the volume's key and the VM's UUID from one
// run to the next.
package main

import (
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"net/url"
	"os"
	"strings"

	"github.com/digitalocean/go-libvirt"
	"github.com/digitalocean/go-libvirt/socket/dialers"
)

const usage = `usage: go-client create POOL VOLUME IMAGE <DOMAIN_XML    prints "KEY UUID"
       go-client read KEY UUID                           prints "POOL VOLUME BYTES NAME STATE"
       go-client delete KEY UUID [KEY UUID...]           all the VMs, and then all the volumes
LIBVIRT_DEFAULT_URI must name a socket.`

func connect() (*libvirt.Libvirt, error) {
	uri, err := url.Parse(os.Getenv("LIBVIRT_DEFAULT_URI"))
	if err != nil {
		return nil, err
	}
	socket := uri.Query().Get("socket")
	if socket == "" {
		return nil, errors.New("LIBVIRT_DEFAULT_URI names no socket")
	}
	driver, _, _ := strings.Cut(uri.Scheme, "+")

	client := libvirt.NewWithDialer(dialers.NewLocal(dialers.WithSocket(socket)))
	if err := client.ConnectToURI(libvirt.ConnectURI(driver + "://" + uri.Path)); err != nil {
		return nil, err
	}
	_, err = client.ConnectGetLibVersion()
	return client, err
}

func createVolume(client *libvirt.Libvirt, poolName, name, imagePath string) (key string, err error) {
	image, err := os.Open(imagePath)
	if err != nil {
		return "", err
	}
	defer image.Close()
	status, err := image.Stat()
	if err != nil {
		return "", err
	}

	pool, err := client.StoragePoolLookupByName(poolName)
	if err != nil {
		return "", err
	}
	if err := client.StoragePoolRefresh(pool, 0); err != nil {
		return "", err
	}
	xml := fmt.Sprintf("<volume><name>%s</name><capacity>%d</capacity></volume>", name, status.Size())
	volume, err := client.StorageVolCreateXML(pool, xml, 0)
	if err != nil {
		return "", err
	}
	return volume.Key, client.StorageVolUpload(volume, image, 0, uint64(status.Size()), 0)
}

func createDomain(client *libvirt.Libvirt, xml string) (uuid string, err error) {
	if _, err := client.ConnectGetCapabilities(); err != nil {
		return "", err
	}
	domain, err := client.DomainDefineXML(xml)
	if err != nil {
		return "", err
	}
	if _, err := client.DomainCreateWithFlags(domain, 0); err != nil {
		return "", err
	}
	return hex.EncodeToString(domain.UUID[:]), client.DomainSetAutostart(domain, 1)
}

func lookUpDomain(client *libvirt.Libvirt, text string) (libvirt.Domain, error) {
	var uuid libvirt.UUID
	bytes, err := hex.DecodeString(text)
	if err != nil || len(bytes) != len(uuid) {
		return libvirt.Domain{}, fmt.Errorf("%s is not 32 hexadecimal digits", text)
	}
	copy(uuid[:], bytes)
	return client.DomainLookupByUUID(uuid)
}

func describeVolume(client *libvirt.Libvirt, key string) (string, error) {
	volume, err := client.StorageVolLookupByKey(key)
	if err != nil {
		return "", err
	}
	if _, err := client.StorageVolGetXMLDesc(volume, 0); err != nil {
		return "", err
	}
	pool, err := client.StoragePoolLookupByVolume(volume)
	if err != nil {
		return "", err
	}
	_, capacity, _, err := client.StorageVolGetInfo(volume)
	return fmt.Sprint(pool.Name, " ", volume.Name, " ", capacity), err
}

func isRunning(client *libvirt.Libvirt, domain libvirt.Domain) (bool, error) {
	state, _, err := client.DomainGetState(domain, 0)
	return libvirt.DomainState(state) == libvirt.DomainRunning, err
}

func describeDomain(client *libvirt.Libvirt, uuid string) (string, error) {
	domain, err := lookUpDomain(client, uuid)
	if err != nil {
		return "", err
	}
	if _, err := client.DomainGetXMLDesc(domain, 0); err != nil {
		return "", err
	}
	autostart, err := client.DomainGetAutostart(domain)
	if err != nil {
		return "", err
	}
	running, err := isRunning(client, domain)
	return fmt.Sprintf("%s running=%t,autostart=%d", domain.Name, running, autostart), err
}

func deleteDomain(client *libvirt.Libvirt, uuid string) error {
	domain, err := lookUpDomain(client, uuid)
	if err != nil {
		return err
	}
	running, err := isRunning(client, domain)
	if err != nil {
		return err
	}
	if running {
		if err := client.DomainDestroy(domain); err != nil {
			return err
		}
	}
	return client.DomainUndefineFlags(domain, libvirt.DomainUndefineNvram)
}

func deleteVolume(client *libvirt.Libvirt, key string) error {
	volume, err := client.StorageVolLookupByKey(key)
	if err != nil {
		return err
	}
	return client.StorageVolDelete(volume, 0)
}

func create(client *libvirt.Libvirt, arguments []string) error {
	xml, err := io.ReadAll(os.Stdin)
	if err != nil {
		return err
	}
	key, err := createVolume(client, arguments[0], arguments[1], arguments[2])
	if err != nil {
		return fmt.Errorf("can't create the volume: %w", err)
	}
	if _, err := describeVolume(client, key); err != nil {
		return fmt.Errorf("can't read the new volume: %w", err)
	}
	uuid, err := createDomain(client, string(xml))
	if err != nil {
		return fmt.Errorf("can't create the VM: %w", err)
	}
	fmt.Println(key, uuid)
	return nil
}

func read(client *libvirt.Libvirt, arguments []string) error {
	volume, err := describeVolume(client, arguments[0])
	if err != nil {
		return fmt.Errorf("can't read the volume: %w", err)
	}
	domain, err := describeDomain(client, arguments[1])
	if err != nil {
		return fmt.Errorf("can't read the VM: %w", err)
	}
	fmt.Println(volume, domain)
	return nil
}

func remove(client *libvirt.Libvirt, arguments []string) error {
	for i := 1; i < len(arguments); i += 2 {
		if err := deleteDomain(client, arguments[i]); err != nil {
			return fmt.Errorf("can't delete the VM %s: %w", arguments[i], err)
		}
	}
	for i := 0; i < len(arguments); i += 2 {
		if err := deleteVolume(client, arguments[i]); err != nil {
			return fmt.Errorf("can't delete the volume %s: %w", arguments[i], err)
		}
	}
	return nil
}

func run(arguments []string) error {
	var command func(*libvirt.Libvirt, []string) error
	switch count := len(arguments); {
	case count == 4 && arguments[0] == "create":
		command = create
	case count == 3 && arguments[0] == "read":
		command = read
	case count >= 3 && count%2 == 1 && arguments[0] == "delete":
		command = remove
	default:
		return errors.New(usage)
	}

	client, err := connect()
	if err != nil {
		return fmt.Errorf("can't connect: %w", err)
	}
	if err := command(client, arguments[1:]); err != nil {
		return err
	}
	return client.Disconnect()
}

func main() {
	if err := run(os.Args[1:]); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}
