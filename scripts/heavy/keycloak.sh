#!/usr/bin/env bash
# Leave a Keycloak server, from its makers' Maven artifact, ready to start in .cache/keycloak.
set -euo pipefail

version=26.7.3
sha256=77657f30b7e90d70f727712ce1c967f430fd6a5e9f458d32d8c6df0635345f47
home=$PWD/.cache/keycloak
script=$(realpath "$0")

cmp --silent "$script" "$home/installed" && exit 0

command -v java >/dev/null || scripts/apt-install default-jre-headless
command -v mvn >/dev/null || scripts/apt-install maven

echo "Installing Keycloak $version into .cache/keycloak" >&2
rm -rf "$home"
mkdir -p "$home"
cd "$home"

# These programs are short-lived, so Java's optimising compiler costs more than it saves.
quick="-XX:TieredStopAtLevel=1 -XX:+UseSerialGC"
MAVEN_OPTS="${MAVEN_OPTS:-} $quick" mvn --batch-mode --quiet \
    org.apache.maven.plugins:maven-dependency-plugin:2.8:copy \
    -Dartifact="org.keycloak:keycloak-quarkus-dist:$version:tar.gz" -DoutputDirectory=.
archive=keycloak-quarkus-dist-$version.tar.gz
sha256sum --check --quiet <<<"$sha256  $archive"
tar --extract --strip-components=1 --no-same-owner --file "$archive"
rm "$archive"

# The address keeps Keycloak from looking for SSSD on the machine's own bus.
DBUS_SYSTEM_BUS_ADDRESS="unix:path=$home/no-bus" JAVA_OPTS="-Xmx1g $quick" \
    bin/kc.sh build --db=dev-mem --features=cimd >build.log 2>&1 || { cat build.log >&2; exit 1; }
cp "$script" installed
