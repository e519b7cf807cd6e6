package record

import "google.golang.org/protobuf/encoding/protowire"

// NameIn returns the job's name in an encoded Job, at a small part of the cost of decoding that.
func NameIn(job []byte) []byte {
	const summary, name = 1, 2
	return bytesField(bytesField(job, summary), name)
}

func bytesField(message []byte, wanted protowire.Number) []byte {
	for len(message) > 0 {
		number, _, length := protowire.ConsumeField(message)
		if length < 0 {
			return nil
		}
		if number == wanted {
			_, _, tag := protowire.ConsumeTag(message)
			value, _ := protowire.ConsumeBytes(message[tag:])
			return value
		}
		message = message[length:]
	}
	return nil
}
