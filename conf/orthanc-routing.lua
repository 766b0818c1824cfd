-- Forward contrast-enhanced mammograms and rejection notes to cemnode as they arrive.
-- List this file under "LuaScripts" in Orthanc's configuration.
--
-- It cannot loop: none of the node's results is a mammogram, and its own notes are not forwarded.

local MODALITY = 'cemnode'
-- Add the terms that your site rules match in Image Type.
local CONTRAST_TERMS = {
  'POST_CONTRAST', 'SUBTRACTION', 'RECOMBINED', 'LOW_ENERGY', 'HIGH_ENERGY', 'IODINE', 'CESM', 'CEM',
}
local MAMMOGRAMS = {
  ['1.2.840.10008.5.1.4.1.1.1.2'] = true,
  ['1.2.840.10008.5.1.4.1.1.1.2.1'] = true,
}
local KEY_OBJECT_SELECTION = '1.2.840.10008.5.1.4.1.1.88.59'
-- Rejected for quality, rejected for patient safety, and incorrect worklist entry.
local REJECTION_TITLES = { ['113001'] = true, ['113037'] = true, ['113038'] = true }

local function isContrastMammogram(tags)
  if not MAMMOGRAMS[tags['SOPClassUID']] then
    return false
  end
  local imageType = '\\' .. string.upper(tags['ImageType'] or ''):gsub(' ', '') .. '\\'
  for _, term in ipairs(CONTRAST_TERMS) do
    if string.find(imageType, '\\' .. term .. '\\', 1, true) then
      return true
    end
  end
  return false
end

-- A note may come before the images that it rejects, so it goes whatever its study holds.
local function isRejectionNote(tags)
  if tags['SOPClassUID'] ~= KEY_OBJECT_SELECTION or tags['ManufacturerModelName'] == 'cemnode' then
    return false
  end
  local title = (tags['ConceptNameCodeSequence'] or {})[1] or {}
  return REJECTION_TITLES[title['CodeValue'] or ''] == true
end

function OnStoredInstance(instanceId, tags)
  if isContrastMammogram(tags) or isRejectionNote(tags) then
    SendToModality(instanceId, MODALITY)
  end
end
