# shellcheck shell=bash
# Installs Apache Kafka and Java.

# shellcheck source=scripts/lib/install.sh
. "$(dirname "${BASH_SOURCE[0]}")/install.sh"

kafka_version=4.4.0
kafka_jars=$cache/kafka-$kafka_version

# fetch_kafka DIRECTORY ARTIFACT
fetch_kafka() {
  has mvn || install_packages Maven maven
  say "fetching Apache Kafka $kafka_version from Maven Central into $1"
  mvn -q -B -f "$root/scripts/lib/kafka.pom.xml" -Dkafka.version="$kafka_version" -Dkafka.artifact="$2" -DoutputDirectory="$1" \
    org.apache.maven.plugins:maven-dependency-plugin:3.8.1:copy-dependencies >&2
}

prepare_kafka() {
  has java || install_packages Java default-jre-headless
  local version
  version=$(java -XshowSettings:properties -version 2>&1 | sed -n 's/.*java.specification.version = \([0-9]*\).*/\1/p')
  ((version >= 17)) || fail "Kafka needs Java 17 or later. Put a newer java first on PATH."
  once "$kafka_jars" fetch_kafka "$kafka_jars" kafka_2.13 || fail "could not fetch Kafka. Check that Maven can reach its repository."
}
