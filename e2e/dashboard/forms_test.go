package dashboard

import (
	"strings"
	"testing"

	"github.com/rung/rung/client"
	"github.com/rung/rung/e2e/harness"
)

func TestTheFormForANewJob(t *testing.T) {
	t.Parallel()
	c := harness.Dev(t)
	c.Env = append(c.Env, "PASSWORD=hunter2")
	play(c, map[string]func(*testing.T, scene){
		"refuses blanks and zeros, and keeps its text": refusesBlanksAndZerosAndKeepsItsText,
		"survives a lost reply":                        survivesALostReply,
		"copies a job":                                 copiesAJob,
	})
}

const submitButton = "form .primary"

func refusesBlanksAndZerosAndKeepsItsText(t *testing.T, s scene) {
	s.visit("/submit")
	s.Type("[name=command]", "   ")
	s.Click(submitButton)
	s.Expect("output", "the command is blank")
	s.Type("[name=command]", "echo kept")
	for _, name := range []string{"tasks", "cpu", "memory", "disk", "time"} {
		s.Type("[name="+name+"]", "0\r")
		s.Expect("output", name+": it must be more than 0")
		s.Type("[name="+name+"]", "")
	}
	s.Type("[name=name]", "draft")
	const kept = `document.querySelector("[name=command]")?.value === "echo kept" && document.querySelector("[name=name]").value === "draft"`
	s.Click("nav a")
	s.Expect("main", "Nodes by rack")
	s.Eval("history.back()")
	s.Await(kept)
	s.Click(submitButton)
	first := s.jobShown()
	s.Eval("history.back()")
	s.Await(kept)
	s.Click(submitButton)
	if s.jobShown() == first {
		t.Error("a form that was submitted anew made no new job")
	}
	s.Shortcut("n")
	s.Await(`document.querySelector("[name=command]")?.value === ""`)
}

func survivesALostReply(t *testing.T, s scene) {
	s.visit("/submit")
	s.Type("[name=command]", "echo first")
	s.Eval(loseTwoReplies)
	s.Type("[name=name]", "unanswered\r")
	s.Expect("output", "may have been submitted")
	s.Press("\r")
	s.Await("losses === 0")
	s.Expect("output", "may have been submitted")
	s.Type("[name=command]", "echo edited")
	s.Click(submitButton)
	s.Expect(".log", "edited")
	if jobs := strings.Fields(s.Must("jobs", "-q", "--search", "unanswered")); len(jobs) != 2 {
		t.Errorf("one form sent twice and then edited made the jobs %v", jobs)
	}
}

// loseTwoReplies lets two submits reach the RM, and fails them as a broken connection would.
const loseTwoReplies = `((send) => {
	window.losses = 2;
	window.fetch = async (path, request) => {
		const reply = await send(path, request);
		if (path === "/api/Submit" && losses-- > 0) throw new TypeError("lost");
		return reply;
	};
})(fetch)`

func copiesAJob(t *testing.T, s scene) {
	job := s.ran("succeeded", "--name", "original", "--memory", "1234567KiB", "--env", "COLOUR=blue", "--secret", "PASSWORD", "--file", s.WriteFile("input", "data\n"),
		"--", "sh", "-c", `echo "$COLOUR $(cat input) ${PASSWORD:+with a secret}."`)
	s.Expect(".log", "blue data with a secret.")
	s.Click("#copy")
	s.Expect(".notice", "A copy of job "+job, "1 file, 1 variable", "none of that job's secret variables")
	s.Shot("submit-copy")
	s.Type("[name=tasks]", "2\r")
	s.Expect("h1", "original", "succeeded")
	s.Expect(".log", "blue data .")
	var memory []int64
	for _, id := range []string{job, s.jobShown()} {
		number, _ := client.ParseJob(id)
		shown, err := s.Client().Job(t.Context(), number)
		if err != nil {
			t.Fatal(err)
		}
		memory = append(memory, shown.Stages[0].Size.MemoryBytes)
	}
	if s.Expect(card("Stages"), "2/2"); memory[0] != memory[1] {
		t.Errorf("the job and its copy have %v bytes of memory", memory)
	}
}
